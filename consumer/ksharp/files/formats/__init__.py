"""Each file format as a table."""
