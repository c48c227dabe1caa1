"""Text from a file, through a topic and the services, to the table, the page and the events."""

import json

from tests.support.pages import page_contents
from tests.support.processes import run_ksharp


def test_a_live_pipeline_says_what_its_clusters_are_about(kafka, start_ksharp, tmp_path):
    rows = [f"{n},{('refund', 'login')[n % 2]} {n},{50 * (n % 2) + n / 40}\n" for n in range(40)]
    (table := tmp_path / "t.csv").write_text("id,subject,x\n" + "".join(rows))
    topic = kafka.create_topic()
    pipeline = ("--bootstrap-servers", kafka.bootstrap, "--topic", topic)
    sent = run_ksharp("produce", str(table), *pipeline, "--text-column=subject", "--keep=id")
    assert sent.returncode == 0, sent.stderr

    reading = ("--dim=1", "--field=vector", "--text-field=text", "--keep=id")
    intervals = ("--flush-interval=200ms", "--emit-interval=200ms")
    service = start_ksharp("run", *pipeline, "-k2", *reading, *intervals)
    service.wait_until(lambda: "login" in run_ksharp("centers", *pipeline).stdout, "keywords")

    assert run_ksharp("report", *pipeline, "-o", str(page := tmp_path / "r.html")).returncode == 0
    assert sorted(one["name"] for one in page_contents(page)["clusters"]) == ["login", "refund"]
    events = [json.loads(one.value()) for one in kafka.read(f"ksharp-{topic}.events")]
    assert sorted(event["keywords"] for event in events) == [["login"], ["refund"]]
    for example in events[0]["examples"]:
        assert example["text"].split()[1] == str(example["fields"]["id"])
