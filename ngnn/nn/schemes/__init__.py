"""The aggregation schemes: how subgraphs exchange information, and how they are pooled."""
