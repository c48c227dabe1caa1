"""Records that kcat writes are read, and rejects are readable with kcat."""

import struct
import subprocess

import pytest

from tests.support.pipeline import Pipeline


@pytest.fixture
def kcat(program, kafka):
    def run(*arguments, lines=b""):
        command = [program("kcat"), "-b", kafka.bootstrap, *arguments]
        done = subprocess.run(command, input=lines, capture_output=True, check=True, timeout=60)
        return done.stdout

    return run


@pytest.fixture
def pipeline(kafka, start_ksharp):
    """One cluster, so that the center is the mean of all that was accepted."""
    return Pipeline(kafka, start_ksharp, partitions=1, k=1)


def test_json_lines_under_each_codec_and_their_rejects(kcat, pipeline):
    topic = pipeline.topic
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        kcat("-P", "-t", topic, "-z", codec, lines=b'{"embedding": [1, -2.5]}\n' * 100)
    # A header's name should be UTF-8, but nothing makes a producer keep to that.
    odd = b'short|{"embedding": [1]}\ntombstone|\n'
    kcat("-P", "-t", topic, "-K", "|", "-Z", "-H", b"\xff=1", lines=odd)
    pipeline.start("run", "--format", "json", "--field", "embedding")
    document = pipeline.await_document(count=400, rejected=1, skipped=1)
    assert document["clusters"][0]["center"] == pytest.approx([1.0, -2.5])

    shown = kcat("-C", "-t", f"ksharp-{topic}.rejects", "-c", "1", "-f", "%k %s %h").decode()
    assert shown.startswith('short {"embedding": [1]} ')
    assert "ksharp.reason=wrong_dimension" in shown
    assert "ksharp.offset=400" in shown


def test_a_file_of_raw_floats_as_one_record(kcat, pipeline, tmp_path):
    topic = pipeline.topic
    (path := tmp_path / "rows").write_bytes(struct.pack(">4f", 0.0, -2.0, 2.0, -3.0))
    kcat("-P", "-t", topic, path)
    pipeline.start("run", "--format", "raw", "--dtype", "float32be")
    document = pipeline.await_document(count=2)
    assert document["clusters"][0]["center"] == pytest.approx([1.0, -2.5])
