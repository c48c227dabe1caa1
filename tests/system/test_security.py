"""Every way of logging in, and the least ACLs, on a broker that enforces both."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest

from ksharp.kafka.creation import TopicSetup
from ksharp.kafka.store import open_store
from ksharp.kafka.topics import ensure_topics
from ksharp.pipeline.layout import topics_of
from ksharp.settings.connection import ConnectionSettings
from ksharp.settings.service import ServiceSettings
from tests.support.certificates import Authority
from tests.support.clients import fresh_name
from tests.support.manual import DOCS
from tests.support.pipeline import Pipeline, await_restored
from tests.support.processes import run_ksharp
from tests.support.secured import USER, secured_broker
from tests.support.waiting import wait_until

KEY_PASSWORD = "the-key-is-locked"
WRONG_PASSWORD = "not-the-password"


def documented_acls():
    """The rows of the manual's table, one operation each."""
    row = r"^\| (\w+) \| `(TOPIC|NAME\.)` \| (literal|prefixed) \| (.+) \|$"
    rows = re.findall(row, (DOCS / "reference/security.md").read_text(), re.MULTILINE)
    return [(*where, one) for *where, operations in rows for one in operations.split(", ")]


def command_acls():
    """For each command in the manual's second table, its ACLs."""
    table = (DOCS / "reference/security.md").read_text().partition("### Commands")[2]
    acls = {}
    for commands, needs in re.findall(r"^\| (`.+?) \| (.+ on .+) \|$", table, re.MULTILINE):
        row = [
            (resource.title(), name, "prefixed" if name.endswith(".") else "literal", operation)
            for operations, resource, name in re.findall(r"(\w[\w, ]*) on (\w+) `(.+?)`", needs)
            for operation in operations.split(", ")
        ]
        acls |= dict.fromkeys(re.findall(r"`(.+?)`", commands), row)
    return acls


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    with secured_broker(tmp_path_factory.mktemp("secured")) as broker:
        yield broker


@pytest.fixture
def pipeline(secured, start_ksharp):
    """The test acts as the administrator, and ksharp as a user who starts with no rights."""
    pipeline = Pipeline(secured.kafka, start_ksharp)
    pipeline.where = ["--bootstrap-servers", secured.sasl_bootstrap, "--topic", pipeline.topic]
    pipeline.where += sasl(secured, "SCRAM-SHA-512")
    pipeline.send(30)
    return pipeline


def sasl(secured, mechanism):
    return [
        *("--tls-ca", secured.authority.path, "--sasl-mechanism", mechanism),
        *("--sasl-username", USER, "--sasl-password-file", secured.password_path),
    ]


def grant(secured, pipeline, acls):
    for resource, name, pattern, operation in acls:
        name = pipeline.topic if name == "TOPIC" else name.replace("NAME", pipeline.names.pipeline)
        secured.grant(_constant(resource), name, pattern == "prefixed", _constant(operation))


def users_store(secured):
    return open_store(
        ConnectionSettings(
            topic="vectors",
            bootstrap_servers=secured.sasl_bootstrap,
            tls_ca=secured.authority.path,
            sasl_mechanism="PLAIN",
            sasl_username=USER,
            sasl_password_file=secured.password_path,
        )
    )


def _constant(camel_case):
    return re.sub(r"\B([A-Z])", r"_\1", camel_case).upper()


def assert_no_secret(secured, text):
    for secret in (secured.password, KEY_PASSWORD, WRONG_PASSWORD, *secured.issuer.issued):
        assert secret not in text


def assert_short_refusal(secured, status, output, *words):
    assert status == 1
    assert "Traceback" not in output
    message = output.splitlines()[-1]
    assert len(message) < 600
    assert all(word in message for word in words), message
    assert_no_secret(secured, output)


def assert_runs(secured, pipeline, *flags, env=None):
    """`run` uses every kind of client: admin, group member, reader and both producers."""
    grant(secured, pipeline, documented_acls())
    service = pipeline.start("run", *flags, "--log-level", "debug", env=env)
    service.wait_until(lambda: service.metric("ksharp_result_vectors") == 30, "a result")
    metrics = service.get("/metrics")[1]
    assert service.stop() == 0
    assert_no_secret(secured, service.log + metrics)


def stand_in_signer(folder, body):
    """An environment in which AWS's signer is replaced, so that nothing can call AWS."""
    (folder / "aws_msk_iam_sasl_signer.py").write_text(
        "import time\n"
        "class MSKAuthTokenProvider:\n"
        "    def generate_auth_token(region):\n"
        "        assert region == 'test-region'\n"
        f"        {body}\n"
    )
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    env = {"PYTHONPATH": path, "AWS_EC2_METADATA_DISABLED": "true"}
    where = "import aws_msk_iam_sasl_signer as signer; print(signer.__file__)"
    assert str(folder) in subprocess.check_output([sys.executable, "-c", where], env=env, text=True)
    return env


MSK = ("--sasl-mechanism", "AWS_MSK_IAM", "--aws-region", "test-region")


def test_all_roles_and_commands_work_over_scram_with_only_the_least_acls(secured, pipeline):
    grant(secured, pipeline, documented_acls())
    before = pipeline.command("check", *pipeline.flags)
    assert before.returncode == 0, before.stdout + before.stderr

    pipeline.kafka.produce(pipeline.topic, [b"\xc1 is rejected"])
    labeller = pipeline.start("label")
    assert_runs(secured, pipeline)
    labeller.wait_until(lambda: len(pipeline.labels()) == 31, "the labels")
    assert labeller.stop() == 0

    outputs = [
        pipeline.command("centers", "--json"),
        pipeline.command("rejects"),
        pipeline.command("elbow"),
        pipeline.command("check", *pipeline.flags),
    ]
    for output in outputs:
        assert output.returncode == 0, output.stdout + output.stderr
        assert_no_secret(secured, output.stdout + output.stderr)
    document = json.loads(outputs[0].stdout)
    assert (document["count"], document["rejected"]) == (30, 1)


@pytest.mark.parametrize("missing", documented_acls(), ids="-".join)
def test_each_documented_acl_is_needed_and_check_misses_it_too(secured, pipeline, missing):
    grant(secured, pipeline, [acl for acl in documented_acls() if acl != missing])
    service = pipeline.start("run")
    assert_short_refusal(secured, service.wait(), service.log, "Cannot", "ACL")
    check = pipeline.command("check", *pipeline.flags)
    assert check.returncode == 1
    assert re.search(r"^FAIL .*ACL", check.stdout, re.MULTILINE), check.stdout


def test_check_misses_read_on_a_group_that_has_never_had_a_member(secured, pipeline):
    grant(secured, pipeline, [acl for acl in documented_acls() if acl[0] != "Group"])
    grant(secured, pipeline, [("Group", "NAME.", "prefixed", "Describe")])
    check = pipeline.command("check", *pipeline.flags)
    assert re.search(r"^FAIL .*Not allowed on group .*READ", check.stdout, re.MULTILINE), check


@pytest.mark.parametrize(
    ("present", "allowed", "had"),
    [
        (False, "Read Write DescribeConfigs Create", True),
        (True, "Read Write DescribeConfigs", True),
        (False, "Read Write DescribeConfigs", False),
        (True, "Read DescribeConfigs", False),
        (True, "", False),
    ],
)
def test_an_optional_topic_is_used_or_its_lack_is_said_once(secured, caplog, present, allowed, had):
    topic = secured.kafka.create_topic() if present else fresh_name()
    for operation in allowed.split():
        secured.grant("TOPIC", topic, False, _constant(operation))
    store = users_store(secured)
    for _ in range(2):
        ensure_topics(store, [TopicSetup(topic, optional_for="past results")], None)
    assert store.has_topic(topic) == had
    assert caplog.text.count("going without past results") == (not had)


@pytest.mark.parametrize(
    ("more", "endless"),
    [
        ([], False),
        ([("Topic", "NAME.", "prefixed", "Delete")], True),
        ([("Topic", "NAME.summaries", "literal", one) for one in ("Delete", "AlterConfigs")], True),
    ],
)
def test_summaries_have_no_retention_only_where_they_can_be_trimmed(
    secured, pipeline, more, endless
):
    grant(secured, pipeline, [*documented_acls(), *more])
    store, summaries = users_store(secured), pipeline.names.summaries
    ensure_topics(store, topics_of("worker", pipeline.names, ServiceSettings(), 1), None)
    wait_until(
        lambda: (store.topic_config(summaries)["retention.ms"] == "-1") == endless, "its retention"
    )
    assert (store.topic_config(summaries)["segment.ms"] == "600000") == endless


def test_each_command_works_with_only_its_own_acls(secured, pipeline, tmp_path):
    user, pipeline.where = pipeline.where, ["--bootstrap-servers", secured.kafka.bootstrap]
    pipeline.start("run", "--topic", pipeline.topic)
    pipeline.await_document(count=30)
    acls = command_acls()

    def run(command, *flags, status=0):
        secured.revoke_all()
        grant(secured, pipeline, acls.pop(command))
        done = run_ksharp(*command.split(), *flags, *user)
        assert (done.returncode, done.stderr.count("Error")) == (status, 0), done
        return done.stdout

    np.save(tmp_path / "rows.npy", pipeline.vectors(12))
    secured.kafka.produce(pipeline.topic, [b"\xc1"])
    run("produce", tmp_path / "rows.npy")
    pipeline.await_document(count=42, rejected=1)
    assert json.loads(run("centers", "--json"))["count"] == 42
    assert json.loads(run("centers --version", 1, "--json"))["version"] == 1
    assert "Pinned model 'default' to version 1" in run("pin", "--version", 1)
    status = json.loads(run("status", "--json", status=1))
    assert (status["roles"]["workers"]["alive"], status["roles"]["workers"]["lag"]) == (1, 0)
    assert (status["pinned"], status["recent_rejects"]) == (1, {"malformed": 1})
    assert ["rejected" in fault for fault in status["attention"]] == [True]
    assert "Unpinned" in run("unpin")
    assert "is now called 'low'" in run("name", "--cluster=0", "low")
    assert "42 records" in run("timeline")
    assert "silhouette" in run("elbow", "--max-k=4")
    assert "malformed" in run("rejects")
    assert "rejected records, for up to 15 days" in run("drop", "--model=default", "--yes")
    assert not acls


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "OAUTHBEARER"])
def test_other_mechanisms_keep_secrets_even_from_the_clients_debug_log(
    secured, pipeline, mechanism
):
    flags = [*sasl(secured, mechanism), "--oauth-token-url", secured.token_url]
    assert_runs(secured, pipeline, *flags, "-X", "debug=security,conf")
    assert "ksharp.librdkafka" in pipeline.services[-1].log


def test_mutual_tls_with_an_encrypted_key(secured, pipeline):
    certificate, key = secured.authority.issue(USER, KEY_PASSWORD)
    pipeline.where = ["--bootstrap-servers", secured.mutual_bootstrap, "--topic", pipeline.topic]
    flags = ["--tls-ca", secured.authority.path, "--tls-cert", certificate, "--tls-key", key]
    assert_runs(secured, pipeline, *flags, env={"KSHARP_TLS_KEY_PASSWORD": KEY_PASSWORD})


def test_msk_iam_sends_the_signers_token(secured, pipeline, tmp_path):
    token = secured.issuer.token(USER)
    env = stand_in_signer(tmp_path, f"return {token!r}, int(1000 * (time.time() + 900))")
    assert_runs(secured, pipeline, *MSK, env=env)


def test_an_outage_of_the_aws_credentials_is_outlasted_through_a_rebalance(
    secured, pipeline, tmp_path
):
    token, outage = secured.issuer.token(USER), tmp_path / "outage"
    # It fails while the file exists, and each token asks to be renewed within a second.
    body = (
        f"import os; assert not os.path.exists({str(outage)!r}), 'no credentials'; "
        f"return {token!r}, int(1000 * (time.time() + 1))"
    )
    grant(secured, pipeline, documented_acls())
    service = pipeline.start("run", *MSK, env=stand_in_signer(tmp_path, body))
    pipeline.await_document(count=30)

    outage.touch()
    service.wait_until(lambda: "cannot renew the MSK IAM token" in service.log, "a warning")
    await_restored(pipeline.start("worker"))
    pipeline.send(30)

    pipeline.await_document(count=60)
    assert service.stop() == 0
    assert_no_secret(secured, service.log)


def test_a_signer_without_credentials_gets_a_short_message(secured, pipeline, tmp_path):
    env = stand_in_signer(tmp_path, "raise RuntimeError('Unable to locate credentials')")
    result = run_ksharp("check", *pipeline.where, *MSK, "--connect-timeout", "3s", env=env)
    assert_short_refusal(secured, result.returncode, result.stderr, "Unable to locate credentials")


@pytest.mark.parametrize("mechanism", ["SCRAM-SHA-512", "PLAIN", "OAUTHBEARER"])
def test_a_wrong_password_gets_a_short_message(secured, pipeline, mechanism, tmp_path):
    (tmp_path / "wrong").write_text(WRONG_PASSWORD)
    flags = [*sasl(secured, mechanism), "--oauth-token-url", secured.token_url]
    service = pipeline.start("worker", *flags, "--sasl-password-file", tmp_path / "wrong")
    assert_short_refusal(secured, service.wait(), service.log, "refused", "password")


def test_a_broker_that_another_authority_signed_is_not_trusted(secured, pipeline, tmp_path):
    result = pipeline.command("check", "--tls-ca", Authority(tmp_path, "stranger").path)
    assert_short_refusal(secured, result.returncode, result.stderr, "--tls-ca")


def test_a_missing_client_certificate_is_named(secured, pipeline):
    where = ["--bootstrap-servers", secured.mutual_bootstrap, "--topic", pipeline.topic]
    result = run_ksharp("check", *where, "--tls-ca", secured.authority.path)
    assert_short_refusal(secured, result.returncode, result.stderr, "client certificate")
