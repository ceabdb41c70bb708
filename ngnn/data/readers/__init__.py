"""One module per format or benchmark. A `load` takes the settings, data_dir and cache_dir."""
