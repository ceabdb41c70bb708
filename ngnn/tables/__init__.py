"""A paper's table: its jobs, their cost, and the records that it keeps."""
