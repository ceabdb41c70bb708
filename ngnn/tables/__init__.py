"""Reproduces a paper's table: lists its jobs, estimates their cost and keeps their records."""
