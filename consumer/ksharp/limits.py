"""Bounds on input. Each sits above real use; what lies past one is refused before allocation."""

from ksharp.units import DAY_MS

MAX_DIM = 65_536
MAX_K = 65_536
MAX_RECORD_BYTES = 16 * 2**20
MAX_TIERS = 8
MAX_NESTING = 32
MAX_MODEL_NAME_BYTES = 256
MAX_CLUSTER_NAME_CHARACTERS = 80
# Of one record's text, and of its kept fields as JSON. What is longer is cut, not refused.
MAX_TEXT_BYTES = 1024
MAX_FIELDS_BYTES = 1024
# Of a text that is embedded, if its model takes more. Memory grows with the square of this.
MAX_TOKENS = 512

# A squared distance between two such vectors still fits float32 at MAX_DIM.
MAX_MAGNITUDE = 1e15
MIN_WEIGHT = 1e-12
MAX_WEIGHT = 1e12

# Seconds that are taken for milliseconds land in 1970.
EARLIEST_TIME_MS = 365 * DAY_MS

DEFAULT_MAX_K = 256
DEFAULT_HISTORY_MIB = 64
