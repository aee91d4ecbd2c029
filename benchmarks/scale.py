"""Build and search a simulated catalogue of 50 million galaxies at Rubin's density. Needs 12 GB of disk."""

import tempfile
from pathlib import Path

import polars as pl
from common import HOSTCAST, time_command
from deep_sky import simulate_deep_sky

PATCH_COUNT, GALAXIES_PER_PATCH, TRANSIENTS_PER_PATCH = 25, 2_000_000, 160_000


def write_inputs(directory):
    (directory / "galaxies").mkdir()
    patch_transients = []
    for seed in range(PATCH_COUNT):
        galaxies, transients = simulate_deep_sky(GALAXIES_PER_PATCH, TRANSIENTS_PER_PATCH, seed)
        galaxies.write_parquet(directory / "galaxies" / f"{seed}.parquet", compression="lz4")
        patch_transients.append(transients.drop("true_id"))
    night = pl.concat(patch_transients).sample(fraction=1, shuffle=True, seed=0)
    night.write_parquet(directory / "night.parquet")
    night.head(TRANSIENTS_PER_PATCH).write_parquet(directory / "sparse.parquet")
    night.head(20).write_parquet(directory / "targets.parquet")


def main(directory):
    write_inputs(directory)
    seconds, gigabytes = time_command([*HOSTCAST, "catalog", "build", directory / "galaxies", "-o", directory / "sky"])
    bytes_per_galaxy = (
        sum(path.stat().st_size for path in (directory / "sky").rglob("*")) / PATCH_COUNT / GALAXIES_PER_PATCH
    )
    print(
        f"Built {PATCH_COUNT * GALAXIES_PER_PATCH:,} galaxies in {seconds:.0f} s and {gigabytes:.1f} GB; "
        f"{bytes_per_galaxy:.0f} bytes each.\n"
    )
    print("| Transients | Run | Seconds | A second | Largest process |\n|---|---|---|---|---|")
    cases = [("targets",), ("sparse",), ("night",), ("night", "--workers", "1"), ("night", "--workers", "2")]
    for name, *options in cases:
        source = directory / f"{name}.parquet"
        row_count, catalog = len(pl.read_parquet(source)), ["--catalog", directory / "sky", "--survey", "rubin"]
        seconds, gigabytes = time_command(
            [*HOSTCAST, "classify", source, "-o", directory / "out.parquet", *catalog, *options]
        )
        description = " ".join(options) or "one process"
        print(
            f"| {row_count:,} | {description} | {seconds:.1f} | {row_count / seconds:,.0f} | {gigabytes:.1f} GB |",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
