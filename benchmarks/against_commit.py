"""Time this tree against a git revision, and print the ratios as a Markdown table.

    python benchmarks/against_commit.py [REVISION] [--scale 0.01] [--only TEXT ...]

The trees run alternately, with the same interpreter and with compiled bytecode, through documented interfaces only.
Each time is the minimum over the repeats. A ratio above 1 means that this tree is slower. The workloads named
Deep use the catalog of scale.py, need 12 GB of disk, and run only when --only names them.
"""

import argparse
import compileall
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import fastavro
import numpy as np
import scale
from common import simulate_curves, simulate_hosts, simulate_positions
from deep_sky import simulate_deep_sky
from interfaces import format_positions

from hostcast.io.table_writer import TableMetadata, write_table

REPOSITORY = Path(__file__).resolve().parents[1]
#: Row counts at ``--scale 1``. The slower workloads get fewer rows, which keeps the run under seven minutes.
ROW_COUNTS = frozendict(
    hosts=1_000_000,
    formats=300_000,
    splash=50_000,
    whxe=300_000,
    curves=30_000,
    alerts=20_000,
    galaxies=200_000,
    transients=50_000,
)
#: Prints the median seconds of classifying one row, as the table type in argv[1].
SINGLE_ROW_SCRIPT = """
import statistics, sys, time
import astropy.table, hostcast, polars as pl

convert = {
    "dict": lambda row: {column.name: column.to_numpy() for column in row},
    "Polars": lambda row: row,
    "pandas": pl.DataFrame.to_pandas,
    "Arrow": pl.DataFrame.to_arrow,
    "Astropy": lambda row: astropy.table.Table(row.to_dicts()),
}[sys.argv[1]]
classifier, durations = hostcast.Classifier(), []
for row in [convert(row) for row in pl.read_parquet("single_rows.parquet").iter_slices(1)]:
    start = time.perf_counter()
    classifier.classify(row)
    durations.append(time.perf_counter() - start)
print(statistics.median(durations))
"""


@dataclass(frozen=True)
class Workload:
    """Arguments of the interpreter, in which ``{tree}`` stands for a directory that is private to each tree."""

    name: str
    row_count: int
    arguments: list[str]
    repeat_count: int = 2
    prints_duration: bool = False


def extract_revision(revision, directory):
    """Extract src/ of ``revision`` into ``directory``, and return its path."""
    archive = subprocess.run(["git", "-C", REPOSITORY, "archive", revision, "src"], capture_output=True)
    if archive.returncode:
        raise SystemExit(f"cannot archive revision {revision!r}: {archive.stderr.decode().strip()}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(directory, filter="data")
    return directory / "src"


def write_alerts(directory, alert_count):
    """Write copies of the first example alert at random positions, as an Avro container and as a JSON array."""

    def build_schema(name, **types):
        fields = [{"name": field, "type": ["null", kind], "default": None} for field, kind in types.items()]
        return {"type": "record", "name": name, "fields": fields}

    point = {"jd": "double", "fid": "int", "magpsf": "float", "sigmapsf": "float", "isdiffpos": "string"}
    schema = build_schema(
        "alert",
        objectId="string",
        candid="long",
        candidate=build_schema("candidate", ra="double", dec="double", drb="float", ssdistnr="float", **point),
        prv_candidates={"type": "array", "items": build_schema("prv_candidate", **point)},
    )
    template = json.loads((REPOSITORY / "examples" / "simulated_alerts.json").read_text())[0]
    alerts = [
        template | {"objectId": f"ZTF27sim{index}", "candid": index + 1, "candidate": template["candidate"] | position}
        for index, position in enumerate(simulate_positions(alert_count, seed=3).select("ra", "dec").to_dicts())
    ]
    with (directory / "alerts.avro").open("wb") as file:
        fastavro.writer(file, schema, alerts)
    (directory / "alerts.json").write_text(json.dumps(alerts))


def write_inputs(directory, row_counts):
    """Write the input files of every workload."""
    hosts, positions = simulate_hosts(row_counts["hosts"]), simulate_positions(row_counts["hosts"])
    curve_hosts = hosts.head(row_counts["curves"])
    galaxies, transients = simulate_deep_sky(row_counts["galaxies"], row_counts["transients"])
    tables = {
        "hosts": hosts,
        "no_redshifts": hosts.drop("redshift"),
        "positions": positions,
        "splash": hosts.head(row_counts["splash"]),
        "whxe": hosts.head(row_counts["whxe"]),
        "formats": hosts.head(row_counts["formats"]),
        "single_rows": simulate_hosts(300),
        "curve_hosts": curve_hosts,
        "curves": simulate_curves(curve_hosts, np.random.default_rng(0)),
        "galaxies": galaxies,
        "transients": transients.drop("true_id"),
    }
    for name, table in tables.items():
        table.write_parquet(directory / f"{name}.parquet")
    for name, table in {"hosts": hosts, "one_host": hosts.head(1), "one_position": positions.head(1)}.items():
        table.write_csv(directory / f"{name}.csv")
    for suffix in ("fits", "ecsv", "jsonl"):
        write_table([tables["formats"]], directory / f"formats.{suffix}", TableMetadata())
    format_positions(positions.head(row_counts["formats"])).write_csv(directory / "sexagesimal.csv")
    write_alerts(directory, row_counts["alerts"])


def build_workloads(row_counts):
    """List the workloads in execution order."""

    def build_command(name, row_count, command_line, repeat_count=2):
        return Workload(name, row_count, ["-m", "hostcast", *command_line.split()], repeat_count)

    commands = [
        ("Hosts with redshifts", "hosts", "classify hosts.parquet"),
        ("Hosts without redshifts", "hosts", "classify no_redshifts.parquet"),
        ("Positions", "hosts", "classify positions.parquet"),
        ("`--model splash`", "splash", "classify splash.parquet --model splash"),
        ("`--model whxe`", "whxe", "classify whxe.parquet --model whxe"),
        ("`associate`", "hosts", "associate positions.parquet"),
        ("Light curves", "curves", "classify curve_hosts.parquet --light-curves curves.parquet"),
        ("Alerts, Avro", "alerts", "classify alerts.avro"),
        ("Alerts, JSON", "alerts", "classify alerts.json"),
        ("Sexagesimal CSV", "formats", "classify sexagesimal.csv"),
        ("`associate --method pcc`", "hosts", "associate positions.parquet --method pcc"),
        ("`select`", "formats", "select classified.parquet --class Ia --top 100000"),
        ("`population`", "formats", "population formats.parquet --survey ztf-bts"),
    ]
    return [
        build_command("Start-up, `--version`", 0, "--version", 5),
        build_command("Start-up, one host", 1, "classify one_host.csv", 4),
        build_command("Start-up, one position", 1, "classify one_position.csv", 4),
        *[
            Workload(f"Python, {table_type}", 1, ["-c", SINGLE_ROW_SCRIPT, table_type], prints_duration=True)
            for table_type in ("dict", "Polars", "pandas", "Arrow", "Astropy")
        ],
        build_command("CSV to CSV", row_counts["hosts"], "classify hosts.csv -o out.csv"),
        build_command("Parquet to Parquet", row_counts["formats"], "classify formats.parquet -o classified.parquet"),
        *[
            build_command(f"Format {suffix}", row_counts["formats"], f"classify formats.{suffix} -o out.{suffix}")
            for suffix in ("fits", "ecsv", "jsonl")
        ],
        build_command("Stream", row_counts["alerts"], "stream --replay alerts.avro -o {tree}_stream"),
        *[build_command(name, row_counts[size], f"{line} -o out.parquet") for name, size, line in commands],
        # catalog build never overwrites a directory, so it runs once.
        build_command("HATS, build", row_counts["galaxies"], "catalog build galaxies.parquet -o {tree}", 1),
        build_command(
            "HATS, classify", row_counts["transients"], "classify transients.parquet --catalog {tree} -o out.parquet"
        ),
        build_command(
            "Deep, build", scale.PATCH_COUNT * scale.GALAXIES_PER_PATCH, "catalog build galaxies -o {tree}_deep", 1
        ),
        *[
            build_command(
                f"Deep, classify {option}".strip(),
                scale.PATCH_COUNT * scale.TRANSIENTS_PER_PATCH,
                f"classify night.parquet --catalog {{tree}}_deep --survey rubin {option} -o out.parquet",
                1,
            )
            for option in ("", "--workers 2")
        ],
    ]


def time_workload(workload, tree_name, source_directory, directory):
    """Return the seconds of one run, with hostcast imported from ``source_directory``."""
    arguments = [argument.replace("{tree}", f"{tree_name}_output") for argument in workload.arguments]
    environment = os.environ | {"PYTHONPATH": str(source_directory)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    start = time.perf_counter()
    completed = subprocess.run(
        [sys.executable, *arguments], cwd=directory, env=environment, capture_output=True, text=True
    )
    seconds = time.perf_counter() - start
    if completed.returncode:
        raise SystemExit(f"{workload.name} failed in {source_directory}:\n{completed.stderr}")
    return float(completed.stdout) if workload.prints_duration else seconds


def format_duration(seconds):
    """Format in seconds, or in milliseconds below 0.1 s."""
    return f"{seconds:.2f} s" if seconds >= 0.1 else f"{seconds * 1e3:.2f} ms"


def main():
    """Run the comparison."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("revision", nargs="?", default="e9ed984", help="the baseline (default: %(default)s)")
    parser.add_argument("--scale", type=float, default=1.0, help="factor on every row count")
    parser.add_argument("--only", nargs="+", help="run the workloads whose name starts with one of these, such as HATS")
    options = parser.parse_args()
    row_counts = {name: max(round(row_count * options.scale), 100) for name, row_count in ROW_COUNTS.items()}
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        trees = {"baseline": extract_revision(options.revision, directory), "current": REPOSITORY / "src"}
        for source_directory in trees.values():
            compileall.compile_dir(source_directory, quiet=1)
        write_inputs(directory, row_counts)
        workloads = [
            workload
            for workload in build_workloads(row_counts)
            if (workload.name.startswith(tuple(options.only)) if options.only else "Deep" not in workload.name)
        ]
        if any("Deep" in workload.name for workload in workloads):
            scale.write_inputs(directory)
        print(f"| Workload | Rows | {options.revision} | This tree | Ratio |\n|---|---|---|---|---|")
        for workload in workloads:
            durations = {name: [] for name in trees}
            for repeat in range(workload.repeat_count):
                for name in sorted(trees, reverse=repeat % 2 == 1):  # Alternate the order, to cancel drift.
                    durations[name].append(time_workload(workload, name, trees[name], directory))
            baseline, current = min(durations["baseline"]), min(durations["current"])
            cells = [workload.name, f"{workload.row_count:,}", format_duration(baseline), format_duration(current)]
            print(f"| {' | '.join(cells)} | {current / baseline:.2f} |", flush=True)


if __name__ == "__main__":
    main()
