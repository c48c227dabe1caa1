"""Flags, variables and TOML keys, and what is said when they are wrong."""

import json
import socket

import click
import pytest
from click.testing import CliRunner

from ksharp.cli.main import COMMANDS, main
from ksharp.cli.options import with_settings
from ksharp.errors import KsharpError
from ksharp.kafka.config import base_config
from ksharp.settings.connection import ConnectionSettings
from ksharp.settings.pipeline import GROUPS, PipelineSettings
from tests.support.processes import run_ksharp
from tests.support.references import SETTINGS_PAGE, settings_page


def parse(*arguments, env=None):
    parsed = []
    command = click.command()(with_settings(**GROUPS)(lambda **groups: parsed.append(groups)))
    result = CliRunner().invoke(command, list(map(str, arguments)), env=env)
    return PipelineSettings(**parsed[0]) if parsed else result.output


def test_a_flag_beats_a_variable_which_beats_the_file(tmp_path):
    path = tmp_path / "ksharp.toml"
    path.write_text(
        'k = 1\ndim = 2\ntopic = "file"\nflush-interval = "2m"\nscales = [1, 2.5]\n'
        'kafka-option = ["a=1,2", "b=3"]\nheader = true\n',
        encoding="utf-8-sig",
        newline="\r\n",
    )

    settings = parse("--config", path, "-k", 3, env={"KSHARP_K": "2", "KSHARP_TOPIC": "variable"})

    assert (settings.algorithm.k, settings.connection.topic) == (3, "variable")
    assert (settings.model.scales, settings.service.flush_interval_s) == ((1, 2.5), 120)
    assert settings.connection.kafka_option == ("a=1,2", "b=3")
    assert settings.service.emit_interval_s == 10


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('k = 2\nhalf-lif = "1h"', "Did you mean 'half-life'?"),
        ("k = 2.5", "not an integer"),
        ("k = 2\nwindow = 5.0", "expected a duration"),
        ("k = ", "is not TOML"),
    ],
)
def test_a_wrong_file_is_refused(tmp_path, text, complaint):
    (tmp_path / "ksharp.toml").write_text(text)

    assert complaint in parse("--config", tmp_path / "ksharp.toml")


@pytest.mark.parametrize("key", ["isolation.level", "acks", "topic.acks", "transactional.id"])
def test_a_kafka_setting_that_breaks_a_promise_is_refused_by_name(key):
    with pytest.raises(KsharpError, match=f"{key} is refused"):
        base_config(ConnectionSettings(kafka_option=(f"{key}=1",)))


def test_a_kafka_file_is_read_and_a_bad_line_is_not_shown(tmp_path):
    path = tmp_path / "client.properties"
    path.write_text(
        "# note\n\nlinger.ms = 7\nclient.id=a=b\n", encoding="utf-8-sig", newline="\r\n"
    )
    config = base_config(ConnectionSettings(kafka_config=path, kafka_option=("linger.ms=9",)))
    assert (config["linger.ms"], config["client.id"]) == ("9", "a=b")

    for line in "hunter2", "sasl.password: aHVudGVyMg==", "aHVudGVyMg==":
        path.write_text(f"linger.ms=7\n{line}\n")
        with pytest.raises(KsharpError, match=r"^Line 2 of \S+ is not of the form key=value\.$"):
            base_config(ConnectionSettings(kafka_config=path))


def test_an_unreachable_broker_gets_one_short_message():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        flags = "--topic", "t", "-k", 2, "--dim", 2, "--connect-timeout", "1ms"
        result = run_ksharp("worker", "--bootstrap-servers", address, *flags)

    last = [json.loads(line) for line in result.stderr.splitlines()][-1]
    assert (result.returncode, last["level"]) == (1, "error")
    assert last["message"].startswith(f"No broker answers at {address}")


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_and_completion(command):
    runner = CliRunner()
    assert "..." not in next(
        line
        for line in runner.invoke(main, ["--help"]).output.splitlines()
        if f"  {command} " in line
    )
    assert runner.invoke(main, [command, "--help"]).exit_code == 0
    words = {
        "_KSHARP_COMPLETE": "bash_complete",
        "COMP_WORDS": f"ksharp {command} --conf",
        "COMP_CWORD": "2",
    }
    assert "--config" in runner.invoke(main, env=words).output


def test_the_reference_is_current():
    assert SETTINGS_PAGE.read_text(encoding="utf-8") == settings_page(), "Run `make docs`."


def test_a_replication_factor_must_fit_the_protocol():
    assert "not in the range" in parse("-k", 2, "--replication-factor", 2**31)


def test_a_service_lists_no_setting_under_files():
    text = CliRunner().invoke(main, ["run", "--help"]).output
    assert "--embed TEXT" in text
    assert "File settings" not in text
