"""From chunks of points to summaries, and from summaries to smaller ones."""
