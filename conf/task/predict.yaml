# @package _global_
# Apply the models of finished runs to new graphs.
task: predict
reads: [
  checkpoint, predict, dataset.name, dataset.path, dataset.smiles_column,
  dataset.sheet, dataset.ends, dataset.bipartite, dataset.non_edges, dataset.parent,
  dataset.nodes, dataset.header, dataset.decimal, engine.memory_gb, output_dir,
  # To score the predictions against the file's own labels:
  dataset.targets, dataset.missing, dataset.bounds, dataset.unit,
]
