"""Measures what models can tell apart, by colour refinement, simulation and BREC's test."""
