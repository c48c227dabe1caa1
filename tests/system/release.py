"""An earlier release, built from this repository's own history."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parents[2]
COMMITS = {"0.1.0": "4790d03", "0.2.0": "906fa9c"}


@dataclass(frozen=True)
class Release:
    version: str

    @property
    def env(self):
        """Variables under which `python -m ksharp` is this release. It is built on first use."""
        target = ROOT / ".cache/releases" / self.version
        if not target.exists():
            self._install(target)
        return {"PYTHONPATH": str(target)}

    def schema(self, name):
        return json.loads(_git("show", f"{COMMITS[self.version]}:schemas/{name}.schema.json"))

    def _install(self, target):
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=target.parent) as folder:
            source, built = Path(folder, "source.tar"), Path(folder, "built")
            _git("archive", "--output", source, COMMITS[self.version])
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
            subprocess.run([*pip, "--target", built, source, *self._dropped_pins()], check=True)
            built.rename(target)

    def _dropped_pins(self):
        """What this release needs, and today's environment no longer has."""
        then = _pins(_git("show", f"{COMMITS[self.version]}:requirements.txt").decode())
        now = _pins((ROOT / "requirements.txt").read_text())
        return [pin for name, pin in then.items() if name not in now]


def _pins(requirements):
    return {line.split("==")[0]: line for line in requirements.splitlines() if "==" in line}


def _git(*arguments):
    done = subprocess.run(["git", "-C", ROOT, *arguments], capture_output=True)
    assert not done.returncode, (
        f"{done.stderr.decode()}A shallow clone needs `git fetch --unshallow`."
    )
    return done.stdout
