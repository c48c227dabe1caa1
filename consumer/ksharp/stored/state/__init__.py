"""The merger's state, as records of a compacted topic."""
