"""Simulated inputs with distinct rows, and process timing."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl

from hostcast.catalogs.embedded import load_embedded_catalog
from hostcast.sky.cosmology import compute_distance_modulus

HOSTCAST = [sys.executable, "-m", "hostcast"]


def _simulate_sky_columns(row_count, rng):
    return {
        "name": pl.select(pl.format("SIM{}", pl.int_range(row_count))).to_series(),
        "ra": rng.uniform(0, 360, row_count),
        "dec": np.degrees(np.arcsin(rng.uniform(-1, 1, row_count))),
    }


def simulate_hosts(row_count, seed=0):
    """Simulate rows of a bright survey, with grizy, their errors, an offset and a redshift."""
    rng = np.random.default_rng(seed)
    redshift = rng.lognormal(np.log(0.055), 0.6, row_count)
    r_mag, color = (
        rng.normal(-20, 1.4, row_count) + compute_distance_modulus(redshift),
        rng.uniform(0.5, 1.5, row_count),
    )
    columns = _simulate_sky_columns(row_count, rng) | {
        "redshift": redshift,
        "offset_arcsec": rng.lognormal(-2, 1, row_count) / redshift,
    }
    for band, color_slope in zip("grizy", (0.55, 0, -0.27, -0.42, -0.55), strict=True):
        err = rng.uniform(0.01, 0.08, row_count)
        columns |= {f"host_{band}": rng.normal(r_mag + color_slope * color, err), f"host_{band}_err": err}
    return pl.DataFrame(columns)


def simulate_positions(row_count, seed=0):
    """Simulate positions with redshifts, 40% of them in a galaxy of the embedded catalog, as for bright supernovae."""
    rng, catalog = np.random.default_rng(seed), load_embedded_catalog()
    columns = _simulate_sky_columns(row_count, rng) | {"redshift": rng.lognormal(np.log(0.07), 0.5, row_count)}
    rows = np.flatnonzero(rng.random(row_count) < 0.4)
    weights = 10 ** (-0.2 * np.maximum(catalog.get_column("r_mag"), 11).astype(float))
    galaxy_index = rng.choice(len(weights), len(rows), p=weights / weights.sum())
    east, north = rng.normal(0, 0.8 * catalog.get_values("size_arcsec", galaxy_index) / 3600, (2, len(rows)))
    columns["dec"][rows] = np.clip(catalog.get_values("dec", galaxy_index) + north, -90, 90)
    columns["ra"][rows] = (
        catalog.get_values("ra", galaxy_index) + east / np.cos(np.radians(columns["dec"][rows]))
    ) % 360
    columns["redshift"][rows] = np.abs(rng.normal(catalog.get_values("redshift", galaxy_index), 0.001))
    return pl.DataFrame(columns)


def simulate_curves(hosts, rng, point_count=40):
    """Simulate a long photometry table, with a rise and a decline in g and r for each row of ``hosts``."""
    shape, redshift = (len(hosts), point_count), hosts["redshift"].to_numpy()[:, None]
    days, is_g = np.sort(rng.uniform(-15, 70, shape)), rng.random(shape) < 0.5
    mag_below_peak = np.where(
        days < 0, days**2 / 120, days * rng.uniform(0.01, 0.05, (len(hosts), 1)) * (1 + 0.6 * is_g)
    )
    peak_mag = rng.normal(-18.6, 0.7, (len(hosts), 1)) + compute_distance_modulus(redshift)
    return pl.DataFrame(
        {
            "name": hosts["name"].gather(np.repeat(np.arange(len(hosts)), point_count)),
            "mjd": (days * (1 + redshift) + rng.uniform(60_000, 61_000, (len(hosts), 1))).ravel(),
            "band": pl.Series(["r", "g"]).gather(is_g.ravel().astype(np.uint32)),
            "mag": rng.normal(peak_mag + mag_below_peak, 0.06).ravel(),
            "mag_err": rng.uniform(0.04, 0.09, shape).ravel(),
        }
    )


def time_command(command):
    """Run ``command``, and return its wall time in seconds and its peak memory in GB."""
    # A child inherits ru_maxrss from its parent, so a small intermediate process spawns the command.
    script = "import os,sys; _,s,u=os.wait4(os.spawnvp(os.P_NOWAIT,sys.argv[1],sys.argv[1:]),0); print(s,u.ru_maxrss)"
    start = time.perf_counter()
    completed = subprocess.run([sys.executable, "-S", "-c", script, *map(str, command)], capture_output=True, text=True)
    seconds = time.perf_counter() - start
    status, peak_kb = map(int, completed.stdout.splitlines()[-1].split())
    if status:
        raise SystemExit(completed.stderr)
    return seconds, peak_kb / 1e6


def build_peer_command(task, *paths):
    """Return the command line that runs ``task`` of peers.py in the peers' environment."""
    python = os.environ.get("PEERS_PYTHON", ".peers/bin/python")
    return [python, str(Path(__file__).with_name("peers.py")), task, *map(str, paths)]


def run_peer(task, *paths):
    """Run ``task`` of peers.py, and return its JSON result."""
    completed = subprocess.run(build_peer_command(task, *paths), capture_output=True, text=True)
    if completed.returncode:
        raise SystemExit(completed.stderr)
    return json.loads(completed.stdout.splitlines()[-1])
