"""Time ``hostcast plan`` on 100,000 simulated rows, from the start of the process."""

import resource
import tempfile
from pathlib import Path

import numpy as np
from common import HOSTCAST, simulate_positions, time_command

ROW_COUNT = 100_000


def main(directory):
    rng = np.random.default_rng(0)
    simulate_positions(ROW_COUNT).with_columns(
        discovery_mjd=rng.uniform(61350, 61410, ROW_COUNT), discovery_mag=rng.uniform(17, 20, ROW_COUNT)
    ).write_parquet(directory / "input.parquet")
    for suffix in ("parquet", "csv"):
        time_command([*HOSTCAST, "classify", directory / "input.parquet", "-o", directory / f"classes.{suffix}"])
    print("| Input | Output | Seconds | CPU seconds |\n|---|---|---|---|")
    cases = [
        ("classes.parquet", "plan.parquet"),
        ("classes.csv", "plan.csv"),
        ("classes.parquet", "plan.starlist"),
        ("input.parquet", "plan.parquet"),
    ]
    for source, output in cases:
        start_cpu_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        options = ["--site", "keck", "--date", "2027-01-05", "--class", "CC", "-o", directory / output]
        seconds, _ = time_command([*HOSTCAST, "plan", directory / source, *options])
        cpu_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start_cpu_seconds
        print(f"| {source} | {output} | {seconds:.1f} | {cpu_seconds:.1f} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
