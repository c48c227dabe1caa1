"""The pipeline's work over files, with no broker."""
