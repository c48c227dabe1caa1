"""The report as Chromium lays it out."""

import csv
import html
import json
import os
import re
import subprocess

import numpy as np
import pytest

from tests.support.processes import run_ksharp

MODEL = "</title><script>document.title = 'ran'</script>"
COLUMNS = ["<img src=x>", "</svg><h1>&amp;"]
LABELS = ['"><iframe src=x>', "{{ 7 * 7 }}", "long " * 30 + "label"]
TEXTS = ["</li><script>alert(1)</script>", "فاتورة &lt;b&gt;", "unbroken" * 100]

# The report's own policy allows no script, so a frame around it does the measuring.
PROBE = """<!doctype html><pre></pre>
<iframe src="report.html" style="width: WIDTHpx; height: 2000px; border: 0"></iframe>
<script>
onload = () => {
  const page = frames[0].document, all = query => [...page.querySelectorAll(query)];
  const box = element => element.getBoundingClientRect(), map = box(all("#map svg")[0]);
  const inMap = ({left, right, top, bottom, width}) =>
    width > 0 && left >= map.left && right <= map.right && top >= map.top && bottom <= map.bottom;
  document.querySelector("pre").textContent = JSON.stringify({
    headings: all("h1, h2").map(element => element.textContent),
    axes: all("#map svg > text").map(element => element.textContent),
    labels: all(".crossed thead bdi").map(element => element.textContent),
    examples: all("#topics li > bdi").map(element => element.textContent),
    captions: all(".captions text").map(box).filter(inMap).length,
    foreign: all("script, img, iframe, link, [src], [href]").length,
    centersInMap: all(".center").map(box).filter(inMap).length,
    colors: new Set(all(".cells").map(element => getComputedStyle(element).fill)).size,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    rand: page.getElementById("rand").textContent,
  });
};
</script>"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    rng = np.random.default_rng(0)
    kinds = rng.integers(3, size=600)
    rows = np.array([[0, 0], [30, 0], [0, 30]])[kinds] + rng.normal(size=(600, 2))
    table = folder / "<b>.csv"
    with table.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*COLUMNS, "kind", "tenant", "text"])
        writer.writerows(
            [*row, LABELS[kind], MODEL, TEXTS[kind]] for row, kind in zip(rows, kinds, strict=True)
        )
    flags = ("-k3", "--label-column=kind", "--model-column=tenant", "--text-column=text")
    done = run_ksharp("report", str(table), *flags, "-o", str(folder / "report.html"))
    assert done.returncode == 0, done.stderr
    return folder


def look(chromium, folder, width_px):
    probe = folder / f"probe-{width_px}.html"
    probe.write_text(PROBE.replace("WIDTH", str(width_px)))
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    command = [
        chromium,
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *(["--no-sandbox"] if as_root else []),
        f"--user-data-dir={folder / f'profile-{width_px}'}",
        *("--allow-file-access-from-files", "--dump-dom", probe.as_uri()),
    ]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    return json.loads(html.unescape(re.search(r"<pre>(.*?)</pre>", dom, re.DOTALL)[1]))


@pytest.mark.parametrize("width_px", [1280, 400])
def test_the_page_draws_the_clusters_and_shows_names_as_text(program, folder, width_px):
    seen = look(program("chromium"), folder, width_px)
    assert seen["headings"][0] == f"<b>.csv model {MODEL}"
    assert len(seen["headings"]) == 7
    assert (sorted(seen["examples"]), seen["captions"]) == (sorted(TEXTS), 3)
    assert seen["axes"][-2:] == COLUMNS
    assert sorted(seen["labels"]) == sorted(LABELS)
    assert seen["foreign"] == 0
    assert (seen["centersInMap"], seen["colors"], seen["rand"]) == (3, 3, "1.000")
    assert seen["overflow"] == 0
