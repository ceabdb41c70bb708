"""One reader for each format that a user's data may have."""
