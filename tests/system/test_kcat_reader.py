import json
import shlex
import subprocess

from tests.support.manual import examples
from tests.support.pipeline import Pipeline


def test_the_manuals_kcat_command_prints_the_document(kafka, start_ksharp, program):
    kcat = program("kcat")
    pipeline = Pipeline(kafka, start_ksharp)
    pipeline.send(30)
    pipeline.start("run")
    document = pipeline.await_document(count=30)
    (command,) = [one for one in examples("reference/outputs.md", "sh") if one.startswith("kcat")]
    command = command.replace("127.0.0.1:9092", kafka.bootstrap).replace("vectors", pipeline.topic)

    printed = subprocess.check_output([kcat, *shlex.split(command)[1:]], timeout=60)

    assert json.loads(printed.splitlines()[-1]) == document
