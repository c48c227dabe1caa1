"""The C core's property tests, under AddressSanitizer and UndefinedBehaviorSanitizer."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TESTS = [f"tests/core/test_{name}.py" for name in ("kernels", "index", "native")]
TESTS += [f"tests/decode/test_{name}.py" for name in ("scanner", "transcoder", "agreement")]
TESTS += ["tests/files/test_fast_paths.py", "tests/stored/test_json_columns.py"]
FLAGS = "-O1", "-g", "-fopenmp-simd", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"


@pytest.fixture(scope="module")
def run_sanitized(tmp_path_factory):
    """Runs Python on a copy of the package whose C is built with both."""
    folder = tmp_path_factory.mktemp("sanitized")
    core = shutil.copytree(ROOT / "consumer/ksharp", folder / "ksharp") / "core"
    include, source = f"-I{sysconfig.get_paths()['include']}", core / "kernels/native/module.c"
    build = ["gcc", "-shared", "-fPIC", "-Wno-psabi", *FLAGS, include, source]
    subprocess.run([*build, "-o", core / "_native.abi3.so"], check=True)
    runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True).strip()
    # Python itself leaks at exit, and its own allocator would hide the ends of small objects.
    env = {"ASAN_OPTIONS": "detect_leaks=0", "PYTHONMALLOC": "malloc", "LD_PRELOAD": runtime}
    env = {**os.environ, **env, "PYTHONPATH": str(folder)}
    return lambda *arguments: subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, env=env, capture_output=True, text=True
    )


@pytest.mark.timeout(900)
def test_the_kernels_touch_only_their_arrays(run_sanitized):
    done = run_sanitized("-m", "pytest", "--capture=no", "-k", "not numpy", *TESTS)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]


def test_the_sanitizer_notices_a_read_past_an_array(run_sanitized):
    program = (
        "import numpy as np; from ksharp.core import _native;"
        "rows = np.lib.stride_tricks.as_strided(np.ones(512), (2, 512), (4096, 8));"
        "_native.unit(rows, np.empty((2, 512)))"
    )
    assert "heap-buffer-overflow" in run_sanitized("-c", program).stderr
