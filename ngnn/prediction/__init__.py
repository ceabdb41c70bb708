"""Applies the models of finished runs to new graphs."""
