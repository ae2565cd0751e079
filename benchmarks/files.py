"""`scd detect` as a whole command: start-up, speed beside a script around river, and growth with the input.

python -m benchmarks.files
"""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

SCD = "from scd_client.cli import main; main()"
# One ADWIN for each column of numbers: the least that a user of river would write.
PEER = """
import csv, sys
from river.drift import ADWIN
rows = csv.reader(open(sys.argv[1]))
detectors = [ADWIN() for name in next(rows)]
for row in rows:
    for detector, cell in zip(detectors, row):
        detector.update(float(cell))
        detector.drift_detected
"""
TABLE_PEER = PEER.replace("row):\n        detector.update", "row[1:]):\n        if cell: detector.update")
# A child's peak memory starts at its parent's, so a small process stands between.
METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
"""


def wall_time(*arguments, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        subprocess.run([sys.executable, "-c", *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
    return min(times)


def time_and_memory(*arguments):
    """Processor seconds, and peak megabytes."""
    command = [sys.executable, "-c", METER, sys.executable, "-c", *map(str, arguments)]
    return tuple(map(float, subprocess.check_output(command).split()))


def symbols(rng, count):
    return {"action": (rng.integers(3, size=count) + np.arange(count) * 4 // count % 2)}


def transitions(rng, count):
    states, actions = rng.integers(100, size=count), rng.integers(4, size=count)
    reached = (states + actions + np.arange(count) * 4 // count % 2) % 100
    return {"state": states, "action": actions, "next_state": reached, "reward": np.where(reached, -0.5, 1)}


def sensors(rng, count):
    return {name: (rng.normal(size=count) + np.arange(count) * 4 // count % 2 * 3).round(5) for name in "abcd"}


def plant(rng, count):
    """With times, and gaps in one channel."""
    columns = {"time": np.datetime64("2026-01-01", "s") + np.arange(count)} | sensors(rng, count)
    return columns | {"d": pa.array(columns["d"], mask=rng.random(count) < 0.1)}


def newest_first(rng, count):
    return {name: cells[::-1] for name, cells in plant(rng, count).items()}


def write(folder, make, count, suffix):
    columns, path = make(np.random.default_rng(count), count), Path(folder, f"{make.__name__}-{count}{suffix}")
    table = pa.table(columns)
    if suffix == ".csv":
        csv.write_csv(table, path)
    elif suffix == ".parquet":
        parquet.write_table(table, path, row_group_size=100_000)
    elif suffix == ".npy":
        np.save(path, np.column_stack(list(columns.values())))
    else:
        with path.open("wb") as file:
            for batch in table.to_batches(50_000):
                file.writelines(msgspec.json.encode(row) + b"\n" for row in batch.to_pylist())
    return path


def main():
    print(f"scd --help: {wall_time(SCD, '--help', repeats=5):.2f} s (target: 0.3 s)")
    with TemporaryDirectory() as folder:
        for make in (symbols, transitions, sensors):
            seconds = wall_time(SCD, "detect", write(folder, make, 2000, ".csv"))
            print(f"{make.__name__}, 2,000 rows: {seconds:.2f} s (target: 2 s)")
        for make, count, suffix in [
            (symbols, 10_000_000, ".csv"),
            (transitions, 3_000_000, ".csv"),
            (sensors, 2_000_000, ".csv"),
            (plant, 2_000_000, ".csv"),
            (newest_first, 2_000_000, ".csv"),
            (transitions, 3_000_000, ".parquet"),
            (transitions, 2_000_000, ".jsonl"),
            (sensors, 2_000_000, ".npy"),
        ]:
            small_time, small_memory = time_and_memory(SCD, "detect", write(folder, make, count // 10, suffix))
            seconds, memory = time_and_memory(SCD, "detect", path := write(folder, make, count, suffix))
            script = TABLE_PEER if make in (plant, newest_first) else PEER
            peer = (
                f", {time_and_memory(script, path)[0] / seconds:.1f}x the speed of csv + ADWIN"
                if suffix == ".csv"
                else ""
            )
            print(
                f"{make.__name__}, {count:,} rows of {suffix}: {seconds:.1f} s{peer}; against a tenth of them, "
                f"{seconds / small_time:.1f}x the time (target: 12x) and {memory:.0f} MB for {small_memory:.0f} MB"
            )
            path.unlink()


if __name__ == "__main__":
    main()
