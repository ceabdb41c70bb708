# The papers that the scores in figures/ cite, as "authors year: title".

Bar-Shalom et al. 2024: "Subgraphormer: Unifying Subgraph GNNs and Graph Transformers via Graph Products"
Bevilacqua et al. 2022: Equivariant Subgraph Aggregation Networks
Chen et al. 2026: Connectivity-Guided Sparsification of 2-FWL GNNs
Frasca et al. 2022: Understanding and Extending Subgraph GNNs by Rethinking Their Symmetries
Huang et al. 2023: Boosting the Cycle Counting Power of Graph Neural Networks with I²-GNNs
Kipf & Welling 2017: Semi-Supervised Classification with Graph Convolutional Networks
Luo et al. 2025: Can Classic GNNs Be Strong Baselines for Graph-level Tasks?
Southern et al. 2025: "Balancing Efficiency and Expressiveness: Subgraph GNNs with Walk-Based Centrality"
Zhang & Chen 2018: Link Prediction Based on Graph Neural Networks
Zhang & Li 2021: Nested Graph Neural Networks
Zhang et al. 2023: A Complete Expressiveness Hierarchy for Subgraph GNNs via Subgraph Weisfeiler-Lehman Tests
Zhao et al. 2022: "From Stars to Subgraphs: Uplifting Any GNN with Local Structure Awareness"
