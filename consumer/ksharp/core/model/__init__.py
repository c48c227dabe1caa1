"""A live model: its cells, its results with their ids and drift, and its labels."""
