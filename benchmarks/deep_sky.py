"""A simulated sky as dense as Rubin's. None of its distributions is the one that the model assumes."""

import numpy as np
import polars as pl

from hostcast.sky.cosmology import compute_distance_modulus

GALAXIES_PER_ARCMIN2, LIMIT_MAG, UNCATALOGED_FRACTION = 40, 26.0, 0.1


def _simulate_galaxies(row_count, west_deg, side_deg, rng):
    """Draw power-law number counts, with 40% of the galaxies in groups that share a redshift."""
    r_mag = LIMIT_MAG - rng.exponential(1 / (0.34 * np.log(10)), row_count).clip(max=13)
    redshift = (0.085 * 1.3 ** (r_mag - 17) * rng.gamma(2, 1, row_count) ** (2 / 3) / 1.4).clip(0.01, 3)
    ra, dec = west_deg + rng.uniform(0, side_deg, row_count), rng.uniform(-side_deg / 2, side_deg / 2, row_count)
    by_redshift = np.argsort(redshift)
    group_center_index = np.empty(row_count, int)
    group_center_index[by_redshift] = by_redshift[np.arange(row_count) // 12 * 12]
    is_grouped = rng.random(row_count) < 0.4
    east, north = rng.normal(0, 15 / 3600, (2, row_count))
    return pl.DataFrame(
        {
            "ra": np.where(is_grouped, ra[group_center_index] + east, ra) % 360,
            "dec": np.where(is_grouped, dec[group_center_index] + north, dec),
            "r": r_mag,
            "true_redshift": redshift,
            "radius_arcsec": 10 ** rng.normal(-0.145 * (r_mag - 21.5), 0.18),
            "axis_ratio": rng.uniform(0.25, 1, row_count),
            "position_angle_deg": rng.uniform(0, 180, row_count),
        }
    )


def _simulate_transients(galaxies, row_count, rng):
    """Place transients in exponential disks. Uncataloged hosts are dwarfs, 20% of them near a cataloged galaxy."""
    redshift = galaxies["true_redshift"].to_numpy()
    weight = 10 ** (-0.32 * (galaxies["r"].to_numpy() - compute_distance_modulus(redshift)).clip(-23))
    weight /= 1 + np.exp((redshift - 0.5) / 0.08)
    hosts = galaxies[rng.choice(len(galaxies), row_count, p=weight / weight.sum())]
    radius = hosts["radius_arcsec"].to_numpy() * rng.gamma(2, 1 / 1.68, row_count)
    phase, angle = rng.uniform(0, 2 * np.pi, row_count), np.radians(hosts["position_angle_deg"].to_numpy())
    major_offset, minor_offset = radius * np.cos(phase), radius * np.sin(phase) * hosts["axis_ratio"].to_numpy()
    offsets = np.array(
        [
            major_offset * np.sin(angle) + minor_offset * np.cos(angle),
            major_offset * np.cos(angle) - minor_offset * np.sin(angle),
        ]
    )
    is_uncataloged = rng.random(row_count) < UNCATALOGED_FRACTION
    dwarf_offsets = rng.normal(0, np.where(rng.random(row_count) < 0.2, 15, 90), (2, row_count))
    east, north = (np.where(is_uncataloged, dwarf_offsets, offsets) + rng.normal(0, 0.1, (2, row_count))) / 3600
    return hosts.select(
        ra=(pl.col("ra") + east) % 360,
        dec=pl.col("dec") + north,
        true_id=pl.when(~pl.Series(is_uncataloged)).then("id"),
    )


def simulate_deep_sky(galaxy_count, transient_count, seed=0):
    """Return galaxies, and transients with ``true_id``, in an equatorial square east of that of ``seed - 1``."""
    rng, side_deg = np.random.default_rng(seed), np.sqrt(galaxy_count / GALAXIES_PER_ARCMIN2) / 60
    table = _simulate_galaxies(galaxy_count, 150 + seed * side_deg, side_deg, rng)
    redshift, r_mag = table["true_redshift"].to_numpy(), table["r"].to_numpy()
    color, err = rng.uniform(0.4, 1.3, galaxy_count) * (1 + redshift.clip(max=0.6)), 0.02 + 0.2 * 2.5 ** (r_mag - 26)
    scatter = np.where(rng.random(galaxy_count) < 0.08, 0.4, 0.04) * (1 + redshift)
    table = table.with_columns(
        id=pl.format("{}-{}", pl.lit(seed), pl.int_range(galaxy_count)),
        **{band: rng.normal(r_mag + slope * color, err) for band, slope in (("g", 0.6), ("i", -0.3), ("z", -0.45))},
        redshift=np.abs(rng.normal(redshift, scatter)),
        redshift_err=0.05 * (1 + redshift),
    )
    return table.drop("true_redshift"), _simulate_transients(table, transient_count, rng)
