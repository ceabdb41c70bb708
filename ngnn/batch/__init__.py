"""Turning the classes and copies of some graphs into a `Bag` of tensors, within a memory budget."""
