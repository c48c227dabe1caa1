"""The merger: summaries in, centers and state out."""
