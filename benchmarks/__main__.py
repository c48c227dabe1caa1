"""Every benchmark, one after another, each in a process of its own."""

import subprocess
import sys

from benchmarks.measure import parser

NAMES = [
    *("speed", "peers", "worker", "labeller", "merger", "stored", "memory"),
    *(
        "quality",
        "pipeline",
        "drift",
        "ids",
        "emerging",
        "anomalies",
        "embeddings",
        "papers",
        "chains",
    ),
]

parser(__doc__).parse_args()
failed = [
    name
    for name in NAMES
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *sys.argv[1:]]).returncode
]
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
