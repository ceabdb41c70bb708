"""Link prediction: a network, its examples in each fold, and the subgraph around each pair."""
