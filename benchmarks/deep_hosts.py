"""Association in deep catalogues, beside two simple rules: on real Legacy rows, and on a simulated sky.

python benchmarks/deep_hosts.py DIRECTORY     (DIRECTORY holds delight.csv and mosthosts_*.csv)
"""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from deep_sky import simulate_deep_sky

import hostcast
from hostcast.analysis.metrics import compute_calibration_error
from hostcast.sky.geometry import compute_separation_arcsec
from hostcast.sky.zone_index import match_positions

RULES = {"hostcast": "rank", "Nearest": "offset_arcsec", "Nearest in light radii": "offset_dlr"}


def load_mosthosts(directory):
    """Return the candidate rows of MOST Hosts, and the Legacy and Siena catalogs reconstructed from them."""
    rows = pl.concat(
        [pl.read_csv(path, infer_schema_length=None) for path in sorted(directory.glob("mosthosts_*.csv"))],
        how="diagonal_relaxed",
    )

    def extract_catalog(suffix, predicate):
        return rows.filter(predicate).select(pl.col(f"^.*{suffix}$").name.map(lambda name: name.removesuffix(suffix)))

    # The file's ids were saved as floats, so neighboring sources have equal ids.
    legacy = (
        extract_catalog("_dr9", pl.col("ra_dr9").is_not_null()).unique(["ra", "dec"], maintain_order=True).drop("ls_id")
    )
    return rows, legacy, extract_catalog("_sga", pl.col("ra_dr9").is_null()).unique("sga_id", maintain_order=True)


def select_first_candidates(candidates, by):
    return candidates.sort("row", by, nulls_last=True).unique("row", keep="first", maintain_order=True)


def score_legacy_hosts(directory, *, odd_rows):
    """Return, by rule and subset, whether each DELIGHT host ranks first. A host that is no candidate is a miss."""
    rows, legacy, siena = load_mosthosts(directory)
    delight = pl.read_csv(directory / "delight.csv").gather_every(2, offset=int(odd_rows))
    ra, dec, sn_ra, sn_dec = *delight.select("ra", "dec").to_numpy().T, *rows.select("sn_ra", "sn_dec").to_numpy().T
    transient_index = match_positions(sn_ra, sn_dec, ra, dec, 2.0)
    candidate_positions = (
        rows.select(transient_index=transient_index, candidate_ra=pl.coalesce("ra_dr9", "ra_sga"))
        .filter(transient_index >= 0)
        .unique()
    )
    candidate_counts = candidate_positions.group_by("transient_index").len().sort("transient_index")
    delight = delight[candidate_counts["transient_index"]]
    candidates = hostcast.associate(delight.select("ra", "dec"), catalog=[legacy, siena], survey="ztf")
    scores = {}
    for rule, by in RULES.items():
        first = select_first_candidates(candidates, by)
        separation_arcsec = compute_separation_arcsec(
            *first.select("host_ra", "host_dec").to_numpy().T, *delight[:, 3:].to_numpy().T
        )
        size_arcsec = (first["offset_arcsec"] / first["offset_dlr"]).to_numpy()
        is_correct = separation_arcsec < np.fmax(3, size_arcsec / 2)
        scores[rule] = {"all": is_correct, "several": is_correct[candidate_counts["len"].to_numpy() > 1]}
    return scores


def score_simulated_sky(galaxy_count=400_000, transient_count=20_000, seed=1):
    """Return each rule's accuracy, and the calibration error of p_host. Offset cuts are tuned on the scored rows."""
    catalog, table = simulate_deep_sky(galaxy_count, transient_count, seed)
    candidates = hostcast.associate(table.drop("true_id"), catalog=catalog, survey="rubin")
    scores = {}
    for rule, by in RULES.items():
        first = select_first_candidates(candidates, by)
        cuts = [pl.col("is_host")] if by == "rank" else [pl.col(by) < cut for cut in np.arange(0.5, 8, 0.25)]
        host_ids = (first.select(pl.when(cut).then("host_id")).to_series() for cut in cuts)
        scores[rule] = max(ids.eq_missing(table["true_id"]).mean() for ids in host_ids)
    selected = candidates.filter("is_host")
    is_correct = selected["host_id"].eq_missing(table["true_id"].gather(selected["row"])).to_numpy()
    return scores, compute_calibration_error(selected["p_host"].to_numpy(), is_correct)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    simulated, error = score_simulated_sky()
    print("| Method | Legacy: all | Legacy: several candidates | Simulated sky |\n|---|---|---|---|")
    for rule, subsets in score_legacy_hosts(Path(sys.argv[1]), odd_rows=True).items():
        cells = [f"{is_correct.mean():.1%} of {len(is_correct)}" for is_correct in subsets.values()]
        print(f"| {rule} | {' | '.join(cells)} | {simulated[rule]:.1%} |")
    print(f"\nOn the simulated sky, the calibration error of p_host is {error:.3f}.")
