"""What `task=` selects. Each module has a `run(config)`."""
