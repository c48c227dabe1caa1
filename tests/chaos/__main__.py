"""Kill, freeze and scale real services on a three-node Kafka, then check every record."""

import argparse
import random
import shutil
import signal
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from tests.chaos.run import run_chaos
from tests.chaos.setups import SETUPS
from tests.support.java import NoKafkaError


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--setup", choices=SETUPS, default="keys")
    parser.add_argument("--tiers", type=int, choices=[1, 2], default=1)
    parser.add_argument("--group-protocol", choices=["classic", "consumer"], default="classic")
    options = parser.parse_args()
    setup = replace(
        SETUPS[options.setup], tiers=options.tiers, group_protocol=options.group_protocol
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    say = partial(print, file=sys.stderr)
    folder = Path(tempfile.mkdtemp(prefix="ksharp-chaos-"))
    say(f"Seed {options.seed}. The services' logs go to {folder}, and stay if the run fails.")
    try:
        outcome = run_chaos(folder, options.faults, options.seed, setup, say)
    except (NoKafkaError, TimeoutError) as error:
        sys.exit(str(error))
    _show(outcome)
    if outcome.anomalies or outcome.untested:
        sys.exit(1)
    shutil.rmtree(folder)


def _show(outcome):
    rows = {
        "Faults": outcome.faults.total(),
        **{f"- {kind}": count for kind, count in sorted(outcome.faults.items())},
        **outcome.totals,
        **outcome.evidence,
        "Anomalies": len(outcome.anomalies),
    }
    print("| | Count |\n|---|--:|")
    for name, count in rows.items():
        print(f"| {name} | {count:,} |")
    for anomaly in outcome.anomalies:
        print(f"{anomaly.kind}: {anomaly.detail}")
    for what in outcome.untested:
        print(f"{what}: none, so that went untested. Give more --faults.")


if __name__ == "__main__":
    main()
