"""A user's own network: an edge list and a table of nodes, in which nodes go by name."""
