# @package _global_
# Count the classes that the model's exact colour refinement finds in a data set.
task: distinguish
reads:
  [
    experiment, dataset, policy, distinguish, encoder.degrees, engine.memory_gb, budget, output_dir,
    gnn.name, gnn._target_, gnn.edge_features, gnn.virtual_node, gnn.sets,
    aggregation.name, aggregation._target_, aggregation.subgraph_pool, aggregation.outer_layers,
    aggregation.adjacency, aggregation.row_terms, aggregation.root_term, aggregation.terms,
    aggregation.inner_layers, aggregation.parts, aggregation.gate_width,
    aggregation.hops, aggregation.eigenvectors, aggregation.exchange,
  ]
