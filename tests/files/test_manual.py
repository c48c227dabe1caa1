"""The manual's examples, as a shell runs them."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.support.manual import examples
from tests.support.pages import page_contents


def run_examples(page):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for script in examples(page, "sh"):
        done = subprocess.run(
            ["sh", "-ec", script], env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{script}\n{done.stderr}"
        yield done.stdout


def test_every_source_gives_the_stated_centers():
    outputs = list(run_examples("reference/input-files.md"))
    assert len(outputs) == 3
    for output in outputs:
        centers = sorted(line.split()[-2:] for line in output.splitlines() if "50.0%" in line)
        assert centers == [["1.5", "2"], ["8.5", "9"]]


def test_the_tour_of_elbow_fit_label_and_report():
    _, elbow, fit, *_ = run_examples("guides/explore-files.md")
    assert "Suggested: -k 5" in elbow
    assert "5 clusters of 5,000 vectors" in fit
    labels = Path("labels.jsonl").read_text().splitlines()
    shown = examples("guides/explore-files.md", "json")[0]
    assert (len(labels), list(json.loads(labels[0]))) == (5000, list(json.loads(shown)))
    assert ["Adjusted Rand index", "1.000"] in page_contents("report.html")["agreement"]["scores"]
