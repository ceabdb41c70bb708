# Later entries win. `schema` holds every key with its default, from the classes in ngnn/settings.
defaults:
  - schema
  - _self_
  # A recipe says all that it means to, so it takes no preset.
  - preset: >-
      ${case:${experiment},{None: ${case:${dataset},{edges: networks, smiles: molecules, chembl: molecules,
      bace: molecules, bbbp: molecules, esol: molecules, freesolv: molecules,
      usair: networks, ns: networks, pb: networks, yeast: networks, celegans: networks,
      power: networks, router: networks, ecoli: networks},none}},none}
  - optimizer: adam
  - schedule: null
  - dataset: mutag
  # With its root marked, a subgraph still knows which node's features are its own.
  # The examples of SEAL's networks are subgraphs already, and a bag of each is many times the work.
  - policy: >-
      ${case:${experiment},{None: ${case:${dataset},{edges: ego_plus}, ${case:${aggregation},{
      nested: ${case:${dataset},{usair: none, ns: none, pb: none, yeast: none, celegans: none,
      power: none, router: none, ecoli: none},ego}},ego}}},ego}
  - gnn: auto
  - aggregation: nested
  - task: train
  - table: null
  - experiment: null
  - override hydra/help: ngnn
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

hydra:
  job:
    name: ngnn
  # A run names its own folder after its settings, so Hydra makes none for it.
  run:
    dir: .
  output_subdir: null
  sweep:
    dir: runs/sweeps/${now:%Y-%m-%d_%H-%M-%S_%f}
