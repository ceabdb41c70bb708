# SUN: DSS-GNN plus root and row terms, and weights of its own for the roots.
name: sun
_target_: ngnn.nn.SUN
