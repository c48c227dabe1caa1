"""The install guide's commands, on the newest Python that it names."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from tests.support.manual import DOCS, examples

ROOT = Path(__file__).parents[2]
GUIDE = "guides/install.md"
JSON_RUN = """
from ksharp.core.space import Space
from ksharp.core.spec import Spec
from ksharp.pipeline.decoding import make_decoder
from ksharp.settings.input import InputSettings
from confluent_kafka import Message

decoder = make_decoder(InputSettings(format="json", field="v"), Spec(Space(2)))
values = [b'{"v": [1, 2.5]}', b'{"v": [NaN, 1]}', b'{"v": [1, true]}', b'{"v']
found = decoder.decode([Message(value=value) for value in values], 0)
print(found.points.vectors.tolist(), *(reject.reason for reject in found.rejects))
"""


def test_it_installs_with_no_dependency_to_compile_and_reads_json(program, tmp_path):
    newest = re.findall(r"Python 3\.\d+ to (3\.\d+)", (DOCS / GUIDE).read_text())[0]
    checkout, scripts = tmp_path / "checkout", tmp_path / "venv/bin"
    built = shutil.ignore_patterns("*.so", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT / "consumer", checkout / "consumer", ignore=built)
    for name in "pyproject.toml", "setup.py", "README.md":
        shutil.copy(ROOT / name, checkout)
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {
        "PATH": f"{scripts}{os.pathsep}{os.environ['PATH']}",
        "PIP_ONLY_BINARY": ":all:",
        "PIP_CONSTRAINT": str(ROOT / "requirements.txt"),
        "PIP_COMPILE": "false",
    }

    def run(*command):
        done = subprocess.run(command, cwd=checkout, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
        return done.stdout

    run(program(f"python{newest}"), "-m", "venv", scripts.parent)
    run("sh", "-ec", *examples(GUIDE, "sh"))

    assert "worker" in run(scripts / "ksharp", "--help")
    assert run("python", "-c", JSON_RUN) == "[[1.0, 2.5]] not_finite not_numeric malformed\n"
