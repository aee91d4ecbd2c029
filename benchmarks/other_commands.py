"""Time the file types and commands that interfaces.py leaves out, on four sizes of simulated input."""

import subprocess
import sys
import tempfile
from contextlib import chdir
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl
from astropy.io import fits
from common import HOSTCAST, simulate_curves, simulate_hosts, simulate_positions, time_command

from hostcast import shipped_labels
from hostcast.io.astropy_tables import to_table

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from simulated_alerts import encode_container, make_ztf_alert

POINT_COUNT = 40
MIN_LABELED_ROW_COUNT = 100


def write_parquet(row_count):
    simulate_hosts(row_count, seed=9).write_parquet("in.parquet")


def write_votable(row_count):
    to_table(simulate_hosts(row_count, seed=9)).write("in.vot", format="votable", overwrite=True)


def write_workbook(row_count):
    simulate_hosts(row_count, seed=9).write_excel("in.xlsx")


def write_classified(row_count):
    simulate_positions(row_count, seed=9).write_parquet("in.parquet")
    subprocess.run([*HOSTCAST, "classify", "in.parquet", "-o", "classes.parquet"], check=True, capture_output=True)


def write_curves(row_count):
    hosts = simulate_hosts(row_count, seed=9)
    hosts.write_parquet("in.parquet")
    curves = simulate_curves(hosts, np.random.default_rng(9), POINT_COUNT)
    curves.write_parquet("curves.parquet")
    return hosts, curves


def write_curve_directory(row_count):
    Path("curves").mkdir()
    for curve in write_curves(row_count)[1].iter_slices(POINT_COUNT):
        curve.drop("name").write_csv(f"curves/{curve['name'][0]}.csv")


def write_snana(row_count):
    hosts, curves = write_curves(row_count)
    flux, first_row = 10 ** (0.4 * (27.5 - pl.col("mag"))), pl.int_range(pl.len()) * POINT_COUNT + 1
    tables = {
        "HEAD": hosts.select(
            SNID="name",
            RA="ra",
            DEC="dec",
            REDSHIFT_HELIO="redshift",
            HOSTGAL_MAG_r="host_r",
            PTROBS_MIN=first_row,
            PTROBS_MAX=first_row + POINT_COUNT - 1,
        ),
        "PHOT": curves.select(MJD="mjd", BAND="band", FLUXCAL=flux, FLUXCALERR=flux * pl.col("mag_err")),
    }
    for name, table in tables.items():
        fits.table_to_hdu(to_table(table)).writeto(f"SIM_{name}.FITS")


def write_alerts(row_count):
    Path("alerts.avro").write_bytes(encode_container(make_ztf_alert(index) for index in range(row_count)))


def write_tns_dump(row_count):
    now = datetime.now(UTC).replace(tzinfo=None, microsecond=0)
    date = (now - pl.duration(days=pl.int_range(pl.len()) % 3000)).dt.to_string("%F %T")
    simulate_positions(row_count, seed=9).select(
        objid=pl.int_range(pl.len()),
        name_prefix=pl.lit("AT"),
        name="name",
        ra="ra",
        declination="dec",
        redshift="redshift",
        type=pl.lit(""),
        source_group=pl.lit("ZTF"),
        discoverydate=date,
        discoverymag=18.5,
        internal_names="name",
        lastmodified=date,
    ).write_csv("dump.csv")


def write_labels(row_count):
    """Resample the bundled supernovae at new positions, so that they count as unseen."""
    row_count = max(row_count, MIN_LABELED_ROW_COUNT)
    rows = shipped_labels().filter(sample="fleet").sample(row_count, with_replacement=True, seed=9)
    columns = rows.select("redshift", "offset_arcsec", "^host_[gri]$", type="true_class")
    simulate_hosts(row_count, seed=9).select("name", "ra", "dec").hstack(columns).write_parquet("labels.parquet")


#: For each case: the function that writes its input, its arguments, and the rows of its largest input.
CASES = {
    "Parquet": (write_parquet, "classify in.parquet -o out.parquet", 100_000),
    "VOTable": (write_votable, "classify in.vot -o out.parquet", 100_000),
    "xlsx": (write_workbook, "classify in.xlsx -o out.parquet", 100_000),
    "Curves in one table": (write_curves, "classify in.parquet --light-curves curves.parquet -o out.parquet", 50_000),
    "Curves in a directory": (
        write_curve_directory,
        "classify in.parquet --light-curves curves -o out.parquet",
        10_000,
    ),
    "SNANA": (write_snana, "classify SIM_HEAD.FITS -o out.parquet", 50_000),
    "Alerts": (write_alerts, "classify alerts.avro -o out.parquet", 100_000),
    "The page": (write_parquet, "classify in.parquet -o out.html", 50_000),
    "inspect": (write_parquet, "inspect in.parquet", 1_000_000),
    "plan": (write_classified, "plan classes.parquet --site keck --date 2027-01-05 -o out.parquet", 1_000_000),
    "tns": (write_tns_dump, "tns --from dump.csv -o site", 200_000),
    "train": (write_labels, "train labels.parquet --no-score -o model.safetensors", 40_000),
    "evaluate": (write_labels, "evaluate labels.parquet -o report", 40_000),
}


def time_case(write_input, arguments, row_count):
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        write_input(row_count)
        return time_command([*HOSTCAST, *arguments.split()])


if __name__ == "__main__":
    print("| Work | N | 1 row | 1,000 rows | N / 10 | N | Memory at N |\n|---|---|---|---|---|---|---|")
    for name in sys.argv[1:] or CASES:
        write_input, arguments, largest = CASES[name]
        results = [time_case(write_input, arguments, row_count) for row_count in (1, 1000, largest // 10, largest)]
        cells = " | ".join(f"{seconds:.1f} s" for seconds, _ in results)
        print(f"| {name} | {largest:,} | {cells} | {results[-1][1]:.1f} GB |", flush=True)
