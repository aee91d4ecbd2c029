"""hostcast's speed on light curves, as ratios to SuperNNova and FLEET from one run.

Needs ``make peers``, and ZTF's curves in the data cache: see ``hostcast data``.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from common import HOSTCAST, run_peer, simulate_hosts, time_command

from hostcast import Classifier
from hostcast.datasets.cache import DataCache
from hostcast.datasets.real_light_curves import ZTF_FILE

ZTF_CURVE_COUNT, SUPERNNOVA_CURVE_COUNT, FLEET_CURVE_COUNT = 200_000, 10_000, 2
RUBIN_EPOCH_COUNT, RUBIN_BATCH_CURVE_COUNT = 150, 50_000


def resample_ztf_curves(hosts, max_age_days, rng):
    """Give each row of ``hosts`` a real ZTF curve up to ``max_age_days``, shifted in time and with fresh noise."""
    points = pl.read_csv(DataCache().get_path(ZTF_FILE)).filter(pl.col("mag_err") > 0)
    points = points.filter(pl.col("mjd") <= pl.col("mjd").min().over("name") + max_age_days)
    names = points["name"].unique().sort()
    draws = hosts.select(
        "name",
        source=names.gather(rng.integers(len(names), size=len(hosts))),
        shift_days=rng.uniform(0, 1000, len(hosts)),
    )
    points = draws.join(points, left_on="source", right_on="name", maintain_order="left_right")
    return points.select(
        "name",
        pl.col("mjd") + pl.col("shift_days"),
        pl.col("band").str.to_lowercase(),
        pl.col("mag") + rng.normal(0, 0.02, len(points)),
        "mag_err",
    )


def simulate_rubin_curves(names, rng):
    """Simulate forced photometry in nJy, in six bands over three years, with one supernova for each of ``names``."""
    shape = (len(names), RUBIN_EPOCH_COUNT)
    days = np.sort(np.where(rng.random(shape) < 0.35, rng.uniform(-20, 120, shape), rng.uniform(-500, 600, shape)))
    flux_err = rng.lognormal(np.log(200), 0.4, shape)
    profile = np.exp(-np.maximum(days, 0) / rng.uniform(15, 60, (len(names), 1)) - np.minimum(days, 0) ** 2 / 120)
    return pl.DataFrame(
        {
            "name": names.gather(np.repeat(np.arange(len(names)), RUBIN_EPOCH_COUNT)),
            "mjd": (days + rng.uniform(61_000, 62_000, (len(names), 1))).ravel(),
            "band": pl.Series(list("ugrizy")).gather(rng.integers(6, size=days.size)),
            "flux": rng.normal(profile * rng.lognormal(np.log(4000), 0.5, (len(names), 1)), flux_err).ravel(),
            "flux_err": flux_err.ravel(),
            "zp": 31.4,
        }
    )


def time_classify_command(directory, hosts, *options):
    """Return the curves per second of ``hostcast classify`` on curves.parquet in ``directory``, and a description."""
    hosts.write_parquet(directory / "in.parquet")
    files = [directory / "in.parquet", "--light-curves", directory / "curves.parquet", "-o", directory / "out.parquet"]
    seconds, gigabytes = time_command([*HOSTCAST, "classify", *files, *options])
    return len(hosts) / seconds, f"{len(hosts):,} curves in {seconds:.1f} s and {gigabytes:.2f} GB"


def time_peer(task, directory, curves, names):
    """Return the curves per second of the peer's ``task`` on the curves of ``names``, without its start-up."""
    curves.filter(pl.col("name").is_in(names.implode())).write_csv(directory / "curves.csv")
    return run_peer(task, directory / "curves.csv")["curves_per_second"]


def compare_ztf_curves(directory):
    hosts = simulate_hosts(ZTF_CURVE_COUNT, seed=3).drop("redshift")
    for workload, max_age_days in (("ZTF, cut at 7 days", 7), ("ZTF, whole", np.inf)):
        curves = resample_ztf_curves(hosts, max_age_days, np.random.default_rng(3))
        curves.write_parquet(directory / "curves.parquet")
        rate, detail = time_classify_command(directory, hosts)
        peer_rate = time_peer("supernnova", directory, curves, hosts["name"].head(SUPERNNOVA_CURVE_COUNT))
        print(f"| {workload} | {rate / peer_rate:.1f} × SuperNNova | {detail} |", flush=True)
    peer_rate = time_peer("fleet", directory, curves, hosts["name"].head(FLEET_CURVE_COUNT))
    print(f"| ZTF, whole | {rate / peer_rate:,.0f} × FLEET | FLEET's fit takes {1 / peer_rate:.1f} s a curve |")


def compare_single_curves(directory):
    hosts = simulate_hosts(200, seed=5).drop("redshift")
    curves, classifier, times = resample_ztf_curves(hosts, np.inf, np.random.default_rng(5)), Classifier(), []
    for row in hosts.iter_slices(1):
        curve, start = curves.filter(name=row["name"].item()), time.perf_counter()
        classifier.classify(row, light_curves=curve)
        times.append(time.perf_counter() - start)
    curves.write_csv(directory / "curves.csv")
    seconds, peer_seconds = np.median(times), run_peer("supernnova", directory / "curves.csv")["one_curve_seconds"]
    detail = f"{seconds * 1e3:.1f} ms against {peer_seconds * 1e3:.0f} ms"
    print(f"| One ZTF curve, in Python | {peer_seconds / seconds:.1f} × SuperNNova | {detail} |", flush=True)


def time_rubin_curves(directory):
    for curve_count in (100_000, 1_000_000):
        hosts, rng = simulate_hosts(curve_count, seed=4).drop("redshift"), np.random.default_rng(4)
        for index, batch in enumerate(hosts.iter_slices(RUBIN_BATCH_CURVE_COUNT)):
            simulate_rubin_curves(batch["name"], rng).write_parquet(directory / f"part{index:03}.parquet")
        pl.scan_parquet(directory / "part*.parquet").sink_parquet(directory / "curves.parquet")
        rate, detail = time_classify_command(directory, hosts, "--survey", "rubin")
        print(f"| Rubin, {RUBIN_EPOCH_COUNT} epochs | {rate:,.0f} a second | {detail} |", flush=True)


if __name__ == "__main__":
    print("| Work | Speed | Measured |\n|---|---|---|")
    benchmarks = {"ztf": compare_ztf_curves, "single": compare_single_curves, "rubin": time_rubin_curves}
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name in sys.argv[1:] or benchmarks:
            benchmarks[name](Path(temporary_directory))
