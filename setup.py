"""The compiled loops. They are optional: where they cannot be built, numpy does their work."""

import os
from pathlib import Path

from setuptools import Extension, setup

SOURCES = "consumer/ksharp/core/kernels/native"

native = Extension(
    "ksharp.core._native",
    sources=[f"{SOURCES}/module.c"],
    depends=sorted(map(str, Path(SOURCES).glob("*.h"))),
    # -fopenmp-simd lets the marked sums be reordered; it links no OpenMP and starts no threads.
    extra_compile_args=["-O3", "-fopenmp-simd", "-ffp-contract=fast", "-fno-math-errno"],
    py_limited_api=True,
    optional="CIBUILDWHEEL" not in os.environ,  # a wheel for others must have them
)

setup(ext_modules=[native], options={"bdist_wheel": {"py_limited_api": "cp311"}})
