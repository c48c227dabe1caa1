"""The install guide's commands, with no compiler, on the newest Python that it names."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.clients import fresh_name
from tests.support.manual import DOCS, examples
from tests.support.waiting import wait_until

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


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the working tree's package, with the project's own environment."""
    folder = tmp_path_factory.mktemp("clone")
    built = shutil.ignore_patterns("*.so", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT / "consumer", folder / "consumer", ignore=built)
    for name in "pyproject.toml", "setup.py", "README.md", "Makefile":
        shutil.copy(ROOT / name, folder)
    commit = "git -c user.name=test -c user.email=test@localhost commit -qm test"
    subprocess.run(["sh", "-ec", f"git init -q; git add .; {commit}"], cwd=folder, check=True)
    (folder / ".venv").symlink_to(sys.prefix)
    return folder


@pytest.fixture(scope="module")
def bare(program, tmp_path_factory):
    """The variables of a new environment, whose PATH has git and no compiler."""
    newest = re.findall(r"Python 3\.\d+ to (3\.\d+)", (DOCS / GUIDE).read_text())[0]
    scripts = tmp_path_factory.mktemp("venv") / "bin"
    subprocess.run([program(f"python{newest}"), "-m", "venv", scripts.parent], check=True)
    (scripts / "git").symlink_to(program("git"))
    left_out = "PYTHONPATH", "CC", "KSHARP_"
    return {name: value for name, value in os.environ.items() if not name.startswith(left_out)} | {
        "PATH": str(scripts),
        "PIP_ONLY_BINARY": ":all:",
        "PIP_CONSTRAINT": str(ROOT / "requirements.txt"),
        "PIP_COMPILE": "false",
    }


def run(line, folder, env, status=0):
    """Its output, of both kinds."""
    merged = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    done = subprocess.run(line, shell=True, cwd=folder, env=env, text=True, **merged)
    assert done.returncode == status, done.stdout[-4000:]
    return done.stdout


def test_a_git_url_installs_and_says_that_numpy_stands_in(clone, bare, kafka, tmp_path):
    by_url = examples(GUIDE, "sh")[0].splitlines()[1]
    run("pip uninstall -y ksharp; " + by_url.replace("/path/to/ksharp", str(clone)), tmp_path, bare)
    (tmp_path / "rows.csv").write_text("x,y\n1,2\n2,1\n8,9\n")
    where = f"--bootstrap-servers {kafka.bootstrap} --topic {kafka.create_topic()}"

    fitted = run("ksharp fit rows.csv -k 2", tmp_path, bare)
    checked = run(f"ksharp check {where}", tmp_path, bare)

    assert fitted.startswith("kernels: numpy, several times slower")
    assert "2 clusters of 3 vectors" in fitted
    assert checked.startswith("note  kernels       numpy, several times slower")


def test_cibuildwheel_gets_no_wheel_without_the_kernels(clone, bare):
    output = run("pip wheel --no-deps .", clone, bare | {"CIBUILDWHEEL": "1"}, status=1)

    assert "building 'ksharp.core._native' extension" in output


def test_the_wheel_has_the_kernels_and_runs_the_readme(clone, bare, kafka, tmp_path):
    make, install = examples(GUIDE, "sh")[1].splitlines()
    run(f"{make} --old-file .venv/installed", clone, os.environ)
    run(f"pip uninstall -y ksharp; {install}", clone, bare)
    readme = examples("../README.md", "sh")[1].replace("--topic vectors", f"--topic {fresh_name()}")
    *before, service, follow = filter(None, readme.splitlines())
    env = bare | {"KSHARP_BOOTSTRAP_SERVERS": kafka.bootstrap}
    env |= {"KSHARP_FLUSH_INTERVAL": "200ms", "KSHARP_EMIT_INTERVAL": "200ms"}

    *_, checked = [run(line, tmp_path, env) for line in before]
    log, started = tmp_path / "log", []
    try:
        with log.open("w") as out:
            for line in service.replace("&", ""), follow:
                words = shlex.split(line, comments=True)
                started.append(subprocess.Popen(words, env=env, stdout=out, stderr=out))
        wait_until(lambda: "10 clusters of 50,000 vectors" in log.read_text(), log.read_text)
    finally:
        for process in started:
            process.kill()
            process.wait()

    [wheel] = (clone / "dist").iterdir()
    assert "-cp311-abi3-manylinux" in wheel.name
    kernels = re.match(r"ok    kernels +(.*)", checked)[1]
    assert f'"kernels: {kernels}"' in log.read_text()
    decoded = run(f"python -c {shlex.quote(JSON_RUN)}", tmp_path, bare)
    assert decoded == "[[1.0, 2.5]] not_finite not_numeric malformed\n"
