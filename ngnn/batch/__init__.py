"""From cached classes to one frozen tree of tensors, within a budget of memory."""
