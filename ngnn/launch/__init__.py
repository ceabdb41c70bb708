"""Turns a command line into validated configs, and runs them as jobs through Hydra."""
