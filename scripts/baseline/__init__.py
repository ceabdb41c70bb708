"""The same models in plain PyG, on materialised subgraphs: the baseline for speed and tests."""
