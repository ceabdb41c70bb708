"""Reads a user's own network from an edge list or a network file, with an optional node table.

`network_files.read` runs the first four steps, and `formats.edges` the last two:

- `raw_table` splits a file into cells, or `network_formats` reads GraphML and the like.
- `parsed_table` finds the header and the columns of node names, using the patterns in `headers`.
- `bipartite` decides whether the network has two sides, and `node_index` numbers its nodes.
- `listed_pairs` sets aside the rows that are non-edges.
- `feature_selection` picks the feature columns. `leaks` screens them and `attributes` parses them.
- `assembly` builds the graphs.

For prediction, `new_network` reads further files with the settings from `stored_networks`.
"""
