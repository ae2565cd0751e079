"""Runs the benchmarks, each in a process of its own. Each prints its figures beside a peer from the same run.

python -m benchmarks [NAME ...]
"""

import subprocess
import sys

NAMES = [
    "detector",
    "discrete",
    "continuous",
    "series",
    "tables",
    "restless",
    "actions_alone",
    "http",
    "feed",
    "clients",
    "files",
    "pendulum",
    "sb3",
    "robots",
    "grid",
    "scale",
    "faults",
]

if unknown := set(sys.argv[1:]) - set(NAMES):
    sys.exit(f"no benchmark is called {', '.join(sorted(unknown))}; there are {', '.join(NAMES)}")
failed = []
for name in sys.argv[1:] or NAMES:
    print(f"\n## {name}", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=False).returncode:
        failed.append(name)
sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
