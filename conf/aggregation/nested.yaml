# Nested GNN: pool each subgraph, then the subgraphs. With policy=none, a plain GNN.
name: nested
_target_: ngnn.nn.Nested
# A mean over an ego network whose root is unmarked would lose the node that is asked about.
subgraph_pool: "${case:${dataset.level},{node: ${case:${policy.name},{ego: centre},mean}},mean}"
