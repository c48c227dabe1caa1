"""Every benchmark, one after another, each in a process of its own."""

import subprocess
import sys
import time

from benchmarks.measure import parser

NAMES = [
    *("speed", "calls", "files", "peers", "worker", "labeller", "merger", "stored", "memory"),
    *("quality", "embeddings", "embed", "pipeline", "anomalies", "fleet", "sources", "emerging"),
    *("auto_k", "volume", "timeline", "ids", "drift", "papers", "chains"),
]

parser(__doc__).parse_args()
failed = []
for name in NAMES:
    started_s = time.monotonic()
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *sys.argv[1:]]).returncode:
        failed.append(name)
    print(f"\nbenchmarks.{name} took {time.monotonic() - started_s:.0f} s.", flush=True)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
