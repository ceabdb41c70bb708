"""The same models in plain PyG, on materialised subgraphs: what we time and test ourselves against."""
