"""What models can tell apart: colour refinements, a simulation and BREC's paired test."""
