"""The Hydra edge: from a command line to checked configs, and from configs to running jobs."""
