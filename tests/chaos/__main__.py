"""Kill, freeze and scale real services on a three-node Kafka, then check every record."""

import argparse
import random
import shutil
import signal
import sys
import tempfile
from functools import partial
from pathlib import Path

from tests.chaos.run import Setup, run_chaos
from tests.support.java import NoKafkaError


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--features", action="store_true", help="half-life, cosine, model by key")
    parser.add_argument("--tiers", type=int, choices=[1, 2], default=1)
    parser.add_argument("--group-protocol", choices=["classic", "consumer"], default="classic")
    options = parser.parse_args()
    setup = Setup(options.features, options.tiers, options.group_protocol)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    say = partial(print, file=sys.stderr)
    folder = Path(tempfile.mkdtemp(prefix="ksharp-chaos-"))
    say(f"Seed {options.seed}. The services' logs go to {folder}, and stay if the run fails.")
    try:
        outcome = run_chaos(folder, options.faults, options.seed, setup, say)
    except (NoKafkaError, TimeoutError) as error:
        sys.exit(str(error))
    _show(outcome)
    if outcome.anomalies:
        sys.exit(1)
    shutil.rmtree(folder)


def _show(outcome):
    rows = {
        "Faults": outcome.faults.total(),
        **{f"- {kind}": count for kind, count in sorted(outcome.faults.items())},
        "Input records": outcome.records,
        "Results published": outcome.results,
        "Events": outcome.events,
        "Outliers": outcome.outliers,
        "Pins, unpins and drops": outcome.commands,
        "Records in aborted transactions": outcome.aborted_records,
        "Anomalies": len(outcome.anomalies),
    }
    print("| | Count |\n|---|--:|")
    for name, count in rows.items():
        print(f"| {name} | {count:,} |")
    for anomaly in outcome.anomalies:
        print(f"{anomaly.kind}: {anomaly.detail}")


if __name__ == "__main__":
    main()
