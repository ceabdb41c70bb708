# GIN, which on your own data reads the edge features, as GINE does.
name: gin
_target_: ngnn.nn.GIN
# A benchmark keeps its paper's treatment. A TU set has edge features only if they were asked for.
edge_features: "${case:${dataset.reader},{smiles: auto, chembl: auto, pyg: auto, edges: auto, tu: ${case:${dataset.edge_labels},{True: auto},${case:${dataset.path},{None: false},auto}}},false}"
