"""Turns a network into examples for link prediction, as in SEAL.

- `network`: the data set of node pairs, and its split in each fold.
- `examples`: one fold's pairs as a data set of subgraphs, which trains like any other.
- `enclosing`: extracts the labelled subgraph around a pair.
- `pairs`: operations on arrays of pairs, and negative sampling.
- `lone_ends`: removes the pairs whose label an otherwise isolated node would reveal.
- `colouring`: detects bipartite networks.
- `heuristics`: common neighbours, Adamic-Adar and their bipartite counterparts.
- `candidates`: shortlists the non-edges to score in a search for missing links.
- `named_pairs`: reads the pairs that a user asks about.
"""
