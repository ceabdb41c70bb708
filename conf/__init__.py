"""The Hydra configs, installed as the package `ngnn.conf`."""
