"""Reading a user's network from an edge list or a network file."""
