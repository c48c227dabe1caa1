"""A command imports the slow libraries only if it needs them."""

import subprocess
import sys

import pytest

SLOW = {"confluent_kafka", "jinja2", "prometheus_client", "pyarrow", "rich", "scipy", "sklearn"}
PROGRAM = """
import sys
from ksharp.cli.main import main
main(sys.argv[1:], standalone_mode=False)
print(*sys.modules)
"""


@pytest.mark.slow
def test_files_are_fitted_and_labelled_without_them(tmp_path):
    def imported(*arguments):
        command = [sys.executable, "-c", PROGRAM, *arguments]
        return set(subprocess.check_output(command, cwd=tmp_path, text=True).split())

    (tmp_path / "t.csv").write_text("x,y\n" + "1,2\n2,1\n" * 200)
    assert not imported("--version") & {*SLOW, "numpy"}
    assert imported("fit", "t.csv", "-k2", "-o", "c.json") & SLOW == {"rich"}
    assert not imported("label", "t.csv", "--centers=c.json", "-o", "l.csv") & SLOW
