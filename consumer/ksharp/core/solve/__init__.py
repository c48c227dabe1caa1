"""From a summary to k centers."""
