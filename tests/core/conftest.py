import pytest

from ksharp.core.kernels import loops, numpy_loops


def builds_here() -> list[str]:
    """Those that this CPU can run. tests/system/test_other_cpus.py has the rest."""
    if loops.backend is numpy_loops:
        return []
    names = "baseline", "avx2", "avx512", "vnni", "dotprod"
    found = [name for name in names if loops.backend.use_build(name) == name]
    loops.backend.use_build(None)
    return found


@pytest.fixture(params=["numpy", *builds_here()])
def each_build(request, monkeypatch):
    """Run the test on the numpy loops, and on each build of the C loops."""
    if request.param == "numpy":
        monkeypatch.setattr(loops, "backend", numpy_loops)
        yield
    else:
        loops.backend.use_build(request.param)
        yield
        loops.backend.use_build(None)
