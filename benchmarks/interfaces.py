"""Time every file format, table type, model and command, on 1 to 2,000,000 simulated rows."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from common import HOSTCAST, simulate_hosts, simulate_positions, time_command

import hostcast
from hostcast.io.astropy_tables import to_table
from hostcast.io.table_writer import TableMetadata, write_table

ROW_COUNTS = (1, 1000, 200_000, 2_000_000)
FORMATS = ("parquet", "csv", "fits", "ecsv", "jsonl")
TABLE_CONVERTERS = {
    "Polars": lambda table: table,
    "pandas": pl.DataFrame.to_pandas,
    "Arrow": pl.DataFrame.to_arrow,
    "Astropy": to_table,
    "a dict": lambda table: {column.name: column.to_numpy() for column in table},
}


def build_command_cases():
    cases = {f"{suffix} to {suffix}": f"classify in.{suffix} -o out.{suffix}" for suffix in FORMATS}
    return cases | {
        "--model whxe": "classify in.parquet --model whxe -o x.parquet",
        "no redshifts": "classify no_redshifts.parquet -o x.parquet",
        "positions": "classify positions.parquet -o x.parquet",
        "sexagesimal CSV": "classify positions.csv -o x.csv",
        "associate": "associate positions.parquet -o x.parquet",
        "associate --method pcc": "associate positions.parquet --method pcc -o x.parquet",
        "select": "select out.parquet --class Ia --top 100000 -o x.parquet",
        "population": "population in.parquet --survey ztf-bts -o x.parquet",
    }


def format_sexagesimal(degrees):
    seconds = degrees.abs() * 3600
    parts = [(seconds // 3600).cast(int), (seconds // 60 % 60).cast(int), (seconds % 60).round(2)]
    return pl.format("{}{}:{}:{}", pl.when(degrees < 0).then(pl.lit("-")).otherwise(pl.lit("")), *parts)


def format_positions(table):
    return table.with_columns(ra=format_sexagesimal(pl.col("ra") / 15), dec=format_sexagesimal(pl.col("dec")))


def write_inputs(directory, row_count):
    hosts, positions = simulate_hosts(row_count, seed=7), simulate_positions(row_count, seed=7)
    for suffix in FORMATS:
        write_table(hosts.iter_slices(100_000), directory / f"in.{suffix}", TableMetadata())
    hosts.drop("redshift").write_parquet(directory / "no_redshifts.parquet")
    positions.write_parquet(directory / "positions.parquet")
    format_positions(positions).write_csv(directory / "positions.csv")


def print_table(title, cells):
    print(
        f"\n| {title} | {' | '.join(f'{row_count:,} row' + 's' * (row_count > 1) for row_count in ROW_COUNTS)} "
        f"|\n|---|{'---|' * len(ROW_COUNTS)}"
    )
    for name, row in cells.items():
        print(f"| {name} | {' | '.join(row)} |", flush=True)


def time_commands(directory):
    cells = {name: [] for name in build_command_cases()}
    for row_count in ROW_COUNTS:
        write_inputs(directory, row_count)
        times = {
            name: time_command([*HOSTCAST, *(directory / word if "." in word else word for word in arguments.split())])
            for name, arguments in build_command_cases().items()
        }
        parquet_seconds = times["parquet to parquet"][0]
        for name, (seconds, gigabytes) in times.items():
            ratio = f"{seconds:.1f} s" if name == "parquet to parquet" else f"{seconds / parquet_seconds:.1f}×"
            cells[name].append(ratio + f", {gigabytes:.1f} GB" * (row_count == ROW_COUNTS[-1]))
    print_table("Command", cells)


def time_python_calls():
    classifier, cells = hostcast.Classifier(survey="ztf-bts"), {name: [] for name in TABLE_CONVERTERS}
    for row_count in ROW_COUNTS:
        hosts, times = simulate_hosts(row_count, seed=8), {}
        for name, convert in TABLE_CONVERTERS.items():
            table, durations = convert(hosts), []
            for _ in range(20 if row_count <= 1000 else 1):
                start = time.perf_counter()
                classifier.classify(table)
                durations.append(time.perf_counter() - start)
            times[name] = np.median(durations)
            cells[name].append(
                f"{times[name] * 1e3:,.1f} ms" if name == "Polars" else f"{times[name] / times['Polars']:.1f}×"
            )
    print_table("Table in Python", cells)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        benchmarks = {
            "commands": lambda: time_commands(Path(temporary_directory)),
            "python": time_python_calls,
        }
        for name in sys.argv[1:] or benchmarks:
            benchmarks[name]()
