import json

import numpy as np
import pytest
from click.testing import CliRunner

from ksharp.cli.main import main
from ksharp.files import open_vectors
from ksharp.settings.files import FileSettings


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write(tmp_path):
    def write(content, name="t.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    return write


@pytest.fixture
def blocks():
    return lambda *paths, **settings: list(open_vectors(paths, FileSettings(**settings)).batches())


@pytest.fixture
def read(blocks):
    """All the rows of files, as lists."""

    def read(*paths, **settings):
        return np.concatenate([block.vectors for block in blocks(*paths, **settings)]).tolist()

    return read


@pytest.fixture
def small_blocks(monkeypatch):
    """So that a small file crosses many boundaries."""
    monkeypatch.setattr("ksharp.files.table.BATCH_BYTES", 1024)
    monkeypatch.setattr("ksharp.files.lines.BLOCK_BYTES", 2048)
    monkeypatch.setattr("ksharp.files.lines.SAMPLE_ROWS", 40)


@pytest.fixture
def ksharp():
    """Run a command in this process. `documents` are the JSON lines that it printed."""

    def run(*arguments, input=None, fails=False):
        result = CliRunner().invoke(main, list(map(str, arguments)), input, catch_exceptions=False)
        assert bool(result.exit_code) == fails, result.output
        lines = result.stdout.splitlines()
        result.documents = [json.loads(line) for line in lines if line.startswith("{")]
        return result

    return run
