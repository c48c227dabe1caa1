"""The report, as people use it in Chromium."""

import csv
import json
import re
import urllib.error
import urllib.request

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.processes import run_ksharp

MODEL = "</title><script>document.title = 'ran'</script>"
COLUMNS = ["<img src=x>", "</svg><a href='//x'>%{x}&amp;"]
LABELS = ['"><iframe src=x>', "${data} $data", "long " * 30 + "label"]
TEXTS = ["</li><script>alert(1)</script>", "فاتورة &lt;b&gt;", "unbroken" * 40]
HOUR_MS, MONDAY_MS = 3_600_000, 1_767_571_200_000  # 2026-01-05
PHONE_PX = 380


@pytest.fixture(scope="module")
def browser(program):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def visit(browser):
    """Opens a page. The test fails if it logs an error, or asks another place for anything."""
    faults = []

    def open_page(url, width_px=1280):
        page = browser.new_page(viewport={"width": width_px, "height": 900})
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        page.on("request", lambda one: one.url.startswith(url) or faults.append(one.url))
        page.goto(url)
        expect(page.locator("#plane .annotation").first).to_be_attached()
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert faults == []


def saved(folder, header, rows, *flags):
    with (table := folder / "<b>.csv").open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    done = run_ksharp("report", str(table), *flags, "-o", str(folder / "report.html"))
    assert done.returncode == 0, done.stderr
    return (folder / "report.html").as_uri()


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


@pytest.mark.parametrize("width_px", [1280, PHONE_PX])
def test_users_text_stays_text(visit, tmp_path, width_px):
    rng = np.random.default_rng(0)
    centers = np.array([[0, 0], [30, 0], [0, 30]])
    rows = [
        [*centers[kind] + rng.normal(size=2), LABELS[kind], MODEL, TEXTS[kind]]
        for kind in rng.integers(3, size=600)
    ]
    flags = ("-k3", "--label-column=kind", "--model-column=tenant", "--text-column=text")
    page = visit(saved(tmp_path, [*COLUMNS, "kind", "tenant", "text"], rows, *flags), width_px)
    for summary in page.locator("summary").all():
        summary.click()

    expect(page.locator("h1")).to_have_text(f"<b>.csv, model {MODEL}")
    for text in TEXTS:
        expect(page.locator(".inside li > bdi", has_text=text)).to_have_count(1)
    assert page.locator("#plane :is(.xtitle, .ytitle)").all_text_contents() == COLUMNS
    assert sorted(
        page.locator("#crossed tr").first.locator("bdi").all_text_contents()[1:]
    ) == sorted(LABELS)
    assert page.locator("img, iframe, link, a, [src], [href]").count() == 0
    assert not overflows(page)


def test_a_week_of_tickets_opens_with_what_changed(visit, tmp_path):
    rng = np.random.default_rng(0)
    hours = {
        **{word: rng.uniform(0, 168, 1500) for word in ("login", "invoice", "delivery")},
        "outage": np.append(rng.uniform(0, 168, 100), rng.uniform(84, 90, 200)),
        "wallet": rng.uniform(144, 168, 200),
        "refund": 168 * rng.random(1200) ** 0.6,
    }
    rows = [
        [
            *20 * np.eye(6)[at] + rng.normal(size=6),
            MONDAY_MS + int(hour * HOUR_MS),
            f"{word} {n}",
            f"T-{n}",
        ]
        for at, (word, own) in enumerate(hours.items())
        for n, hour in enumerate(own)
    ]
    flags = (
        "-k6",
        "--time-column=time",
        "--time-column-unit=ms",
        "--text-column=text",
        "--keep=ticket",
    )
    page = visit(saved(tmp_path, [*"abcdef", "time", "text", "ticket"], rows, *flags))

    expect(page.locator(".change.new")).to_contain_text(["wallet"])
    expect(page.locator(".change.new")).to_contain_text("200 records since 2026-01-11 00:00")
    expect(page.locator(".change.rising")).to_contain_text(["refund"])
    spike = page.locator(".change.spiking")
    expect(spike).to_contain_text("from 2026-01-08 12:00 UTC to 2026-01-08 18:00 UTC")
    spike.get_by_role("button", name="outage").click()
    expect(page.locator("details[open] .chart svg").first).to_be_visible()
    expect(page.locator("details[open]")).to_contain_text("ticket: T-")
    assert page.locator("#plane .annotation").count() == 6

    page.select_option("#period", "Last 24 hours")
    expect(spike).to_have_count(0)
    page.select_option("#sort", "name")
    expect(page.locator("summary .name")).to_have_text(sorted(hours))
    page.fill("#search", "INVO")
    expect(page.locator("summary .name")).to_have_text(["invoice"])


def test_a_thousand_clusters_fit_a_phone(visit, tmp_path):
    rows = np.random.default_rng(0).normal(size=(5000, 8)).round(3).tolist()
    page = visit(saved(tmp_path, list("abcdefgh"), rows, "-k1000"), PHONE_PX)
    expect(page.locator("summary")).to_have_count(200)
    page.click("#more")
    expect(page.locator("summary")).to_have_count(400)
    assert not overflows(page)


def status_of(url, **request):
    try:
        return urllib.request.urlopen(urllib.request.Request(url, **request)).status
    except urllib.error.HTTPError as error:
        return error.code


def test_a_served_report_follows_any_of_a_thousand_models(visit, kafka, start_ksharp):
    topic = kafka.create_topic()
    pipeline = ("--bootstrap-servers", kafka.bootstrap, "--topic", topic)

    def send(tenant, count):
        return [json.dumps({"tenant": tenant, "v": [n % 2, n % 3]}).encode() for n in range(count)]

    kafka.produce(topic, [one for n in range(1000) for one in send(f"t&{n}", 20 if n else 60)])
    flags = ("-k2", "--dim=2", "--field=v", "--format=json", "--model-by=field:tenant")
    service = start_ksharp("run", *pipeline, *flags, "--flush-interval=200ms", "--emit-interval=1s")
    service.wait_until(lambda: "of 20,040 vectors" in run_ksharp("status", *pipeline).stdout)
    server = start_ksharp("report", *pipeline, "--serve", "--listen=127.0.0.1:0")
    server.wait_until(lambda: "http://" in server.log)
    page = visit(url := re.search(r"http://\S+", server.log)[0])

    expect(page.locator("#summary")).to_contain_text("60 records")
    assert page.locator("#models option").count() == 1000
    page.fill("#model", "t&777")
    page.press("#model", "Enter")
    expect(page.locator("h1")).to_contain_text("model t&777")
    assert run_ksharp("pin", *pipeline, "--model=t&777").returncode == 0
    kafka.produce(topic, send("t&777", 5))
    expect(page.locator("#summary")).to_contain_text("25 records", timeout=90_000)
    expect(page.locator("#k-note")).to_contain_text("the pinned version")

    assert status_of(url, headers={"Host": "rebound.example"}) == 403
    assert status_of(url, method="POST") == 405
    assert server.stop() == 0
