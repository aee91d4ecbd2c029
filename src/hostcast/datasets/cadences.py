"""Real epochs and noise for each survey. No flux or label of a test set is read."""

import numpy as np
import polars as pl

from hostcast.datasets.cache import DataCache
from hostcast.lightcurves.points import FIRM_SNR, ZERO_POINT
from hostcast.simulation.cadences import SEQUENCE_SPACING_DAYS, Cadence
from hostcast.sky.magnitudes import MAG_PER_LN_FLUX

_MIN_EPOCH_COUNT = 20
#: The autumn seasons of the SDSS-II Supernova Survey, 2005 to 2007.
_SDSS_SUPERNOVA_MJD = (53_600, 54_450)
_SDSS_U_NOISE_RATIO = 2.5


def load_cadences(cache: DataCache) -> dict[str, Cadence]:
    """Load the library of each ``Survey.cadence`` from the tables in ``cache``."""

    def scan_photometry(name: str) -> pl.LazyFrame:
        return pl.scan_parquet(cache.get_path(f"tables/{name}/photometry.parquet"))

    flux = 10 ** (0.4 * (ZERO_POINT - pl.col("mag")))
    error_from_mag = (flux * pl.col("mag_err") / MAG_PER_LN_FLUX).fill_null(flux / FIRM_SNR)
    yse_training = pl.scan_parquet(cache.get_path("tables/yse_dr1/objects.parquet")).drop_nulls("fleet_name")
    stripe_82 = (
        scan_photometry("s82_quasars")
        .filter(pl.col("mjd").is_between(*_SDSS_SUPERNOVA_MJD), pl.col("mag").median().over("name") > 20.8)
        .with_columns(pl.col("band").cast(pl.String), flux_err=error_from_mag)
    )
    tables = {
        "ztf": scan_photometry("tde").filter(survey="ztf"),
        "atlas": scan_photometry("slsne")
        .filter(pl.col("band").is_in(["cyan", "orange"]))
        .with_columns(pl.col("band").str.head(1), flux_err=error_from_mag),
        "yse": scan_photometry("yse_dr1").join(yse_training, on="name", how="semi"),
        "snls": scan_photometry("osc")
        .filter(telescope="CFHT")
        .with_columns(pl.col("flux_err") * 10 ** (0.4 * (ZERO_POINT - pl.col("zp")))),
        # The table lacks u, which SDSS observed in the same pass.
        "sdss": pl.concat(
            [
                stripe_82,
                stripe_82.filter(band="g").with_columns(pl.col("flux_err") * _SDSS_U_NOISE_RATIO, band=pl.lit("u")),
            ]
        ),
        "des": scan_photometry("des3yr"),
        "rubin-wfd": scan_photometry("mallorn"),
        "rubin-ddf": pl.concat(
            [
                scan_photometry("rubin_2026").filter("forced"),
                scan_photometry("mallorn").filter(pl.len().over("name") > 400),
            ],
            how="diagonal_relaxed",
        ),
    }
    return {name: _build_cadence(table) for name, table in tables.items()}


def _build_cadence(table: pl.LazyFrame) -> Cadence:
    """Combine each night's exposures, and concatenate the fields on one time axis."""
    nights = (
        table.select("name", "mjd", "band", "flux_err")
        .filter(pl.col("flux_err") > 0)
        .group_by("name", "band", night=(pl.col("mjd") + 0.2).floor())
        .agg(pl.col("mjd").min(), sky_noise=pl.col("flux_err").min() / pl.len().clip(upper_bound=9).sqrt())
        .filter(pl.len().over("name") >= _MIN_EPOCH_COUNT)
        .with_columns(time=pl.col("name").rank("dense") * SEQUENCE_SPACING_DAYS + pl.col("mjd") - pl.col("mjd").min())
        .sort("time", "band")
        .collect()
    )
    return Cadence(
        time=nights["time"].to_numpy(),
        band=nights["band"].to_numpy().astype(str),
        sky_noise=nights["sky_noise"].to_numpy().astype(np.float32),
    )
