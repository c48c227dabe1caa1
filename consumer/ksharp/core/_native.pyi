from ksharp.core.kernels.numpy_loops import measure as measure
from ksharp.core.kernels.numpy_loops import pool as pool
from ksharp.core.kernels.numpy_loops import search as search

def limit_lanes(most: int) -> int: ...
