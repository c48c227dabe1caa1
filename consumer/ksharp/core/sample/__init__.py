"""A model's sample of real records, and what it tells: examples, keywords and what is new."""
