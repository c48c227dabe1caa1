"""-k auto and `ksharp name`, as processes on a real broker."""

import json

from tests.support.pipeline import Pipeline


def test_k_is_chosen_and_a_name_reaches_tables_labels_and_metrics(kafka, start_ksharp):
    pipeline, text = Pipeline(kafka, start_ksharp, "--max-k=8", k="auto"), '[b]"Spät" \\ =1'
    pipeline.send(300)
    merger, _ = pipeline.start("merger"), pipeline.start("worker")
    merger.wait_until(lambda: 300 in (one["count"] for one in pipeline.documents()), "a result")
    document = pipeline.documents()[-1]
    assert (document["k"], document["k_verdict"]) == (3, "clear")
    assert json.loads(pipeline.command("elbow", "--json").stdout)["suggested_k"] == 3

    cluster_id = document["clusters"][0]["id"]
    assert "is now called" in pipeline.command("name", "--cluster", cluster_id, text).stdout
    assert "has no cluster 99" in pipeline.command("name", "--cluster", 99, text).stderr
    assert text in pipeline.command("centers").stdout
    assert "chosen by -k auto" in pipeline.command("status").stdout
    assert merger.metric("ksharp_cluster_info", name=text) == 1
    labeller = pipeline.start("label")
    labeller.wait_until(lambda: len(pipeline.labels()) == 300, "labels")
    assert {one["name"] for one in pipeline.labels() if one["cluster"] == cluster_id} == {text}
