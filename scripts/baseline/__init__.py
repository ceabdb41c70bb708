"""The same models in plain PyG, on materialised subgraphs: the yardstick for speed and tests."""
