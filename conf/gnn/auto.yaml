# GIN. On your own data it also reads edge features, as GINE does.
name: gin
_target_: ngnn.nn.GIN
# Benchmarks follow their papers and ignore edge features. A TU set's are read only on request.
edge_features: "${case:${dataset.reader},{smiles: auto, chembl: auto, pyg: auto, edges: auto, tu: ${case:${dataset.edge_labels},{True: auto},${case:${dataset.path},{None: false},auto}}},false}"
