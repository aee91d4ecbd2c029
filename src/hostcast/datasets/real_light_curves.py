"""Real light curves of typed supernovae, dereddened, in validation folds that hold across every data set."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from hostcast.datasets.cache import DataCache
from hostcast.datasets.supernovae import FOLD_COUNT
from hostcast.lightcurves.events import clean_light_curves
from hostcast.lightcurves.points import (
    FIRM_SNR,
    LIMIT_SIGMAS,
    WAVELENGTHS_NM,
    ZERO_POINT,
    Points,
    expand_runs,
)
from hostcast.numerics.arrays import Array, take_or_default
from hostcast.sky.dust import lookup_ebv
from hostcast.sky.magnitudes import MAG_PER_LN_FLUX
from hostcast.sky.zone_index import match_positions
from hostcast.transients.taxonomy import CLASSES

ZTF_FILE = "light_curves/ztf.csv"
_SAME_TRANSIENT_ARCSEC, _SAME_HOST_ARCSEC = 5.0, 120.0
#: The wavelength of each band in the literature's tables, and the offset from its Vega magnitudes to AB.
_LITERATURE_NM = frozendict(
    {band: WAVELENGTHS_NM[band] for band in "ugrizyw"}
    | {"B": 440, "V": 547, "R": 650, "I": 800, "cyan": WAVELENGTHS_NM["c"], "orange": WAVELENGTHS_NM["o"]}
)
_VEGA_TO_AB_MAG = frozendict(B=-0.09, V=0.02, R=0.21, I=0.45)
_OBJECT_COLUMNS = ("name", "ra", "dec", "redshift")
_FLUX_FROM_MAG = 10 ** (0.4 * (ZERO_POINT - pl.col("mag")))


@dataclass(frozen=True)
class LabeledCurves:
    """Supernovae with their photometry.

    Attributes
    ----------
    table : polars.DataFrame
        A row for each supernova, with at least ``name``, ``redshift`` and ``true_class``.
    points : Points
        In order of row.
    """

    table: pl.DataFrame
    points: Points

    def take(self, rows: Array) -> LabeledCurves:
        """Select the supernovae with the indices ``rows``, which may repeat."""
        point_count = np.bincount(self.points.transient_index, minlength=len(self.table))
        transient_index, point_index = expand_runs((np.cumsum(point_count) - point_count)[rows], point_count[rows])
        return LabeledCurves(self.table[rows], self.points.take(point_index).replace(transient_index=transient_index))

    def filter_by(self, condition: pl.Expr) -> LabeledCurves:
        """Select the supernovae whose row of ``table`` meets ``condition``."""
        return self.take(self.table.select(condition.fill_null(False).arg_true()).to_series().to_numpy())


def read_table(cache: DataCache, name: str) -> pl.DataFrame:
    """Read the converted table ``name``, such as ``slsne/objects``, from ``cache``."""
    return pl.read_parquet(cache.get_path(f"tables/{name}.parquet"))


def read_supernovae(cache: DataCache, name: str) -> pl.DataFrame:
    """Read the objects of the data set ``name`` that are of the five classes and have a redshift."""
    table = read_table(cache, f"{name}/objects").rename({"class": "true_class"})
    table = table.with_columns(pl.col("redshift").cast(pl.Float64))
    return table.filter(pl.col("true_class").is_in(CLASSES), pl.col("redshift") > 0.001)


def join_photometry(table: pl.DataFrame, photometry: pl.DataFrame, ebv: Array) -> LabeledCurves:
    """Match photometry to objects by name, and deredden it.

    Parameters
    ----------
    table : polars.DataFrame
        The objects. Those without photometry are dropped.
    photometry : polars.DataFrame
        With ``name``, ``mjd``, ``band``, and ``flux`` and ``flux_err`` at ``ZERO_POINT``.
    ebv : ndarray, shape (len(table),)
        The Milky Way reddening to remove.

    Returns
    -------
    LabeledCurves
    """
    rows = (
        photometry.with_columns(wavelength_nm=pl.col("band").replace_strict(dict(_LITERATURE_NM), default=None))
        .filter(
            pl.col("wavelength_nm") > 0, pl.col("flux").is_finite(), pl.col("flux_err") > 0, pl.col("mjd").is_finite()
        )
        .join(table.select("name").with_row_index("row"), on="name", maintain_order="right_left")
    )
    points = Points(
        transient_index=rows["row"].to_numpy().astype(np.intp),
        mjd=rows["mjd"].to_numpy().astype(float),
        **{name: rows[name].to_numpy().astype(np.float32) for name in ("wavelength_nm", "flux", "flux_err")},
    )
    curves = LabeledCurves(table, points.remove_extinction(ebv))
    return curves.take(np.unique(points.transient_index))


def lookup_table_ebv(table: pl.DataFrame) -> Array:
    """Look up the Milky Way reddening at the position of each row of ``table``."""
    return lookup_ebv(table["ra"].to_numpy(), table["dec"].to_numpy())


def match_rows(table: pl.DataFrame, other: pl.DataFrame, radius_arcsec: float) -> Array:
    """Find the row of ``other`` within ``radius_arcsec`` of each row of ``table``, or -1."""
    ra, dec, other_ra, other_dec = (rows[axis].to_numpy() for rows in (table, other) for axis in ("ra", "dec"))
    return match_positions(ra, dec, other_ra, other_dec, radius_arcsec)


def assign_nearby_folds(table: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
    """Give each row the fold of the labeled supernova that may share its host, or else one set by its position."""
    by_position = (table["ra"].to_numpy() // 1).astype(np.int64) % FOLD_COUNT
    fold = take_or_default(labels["fold"].to_numpy(), match_rows(table, labels, _SAME_HOST_ARCSEC), -1)
    return table.with_columns(fold=np.where(fold < 0, by_position, fold))


def read_ztf_photometry(cache: DataCache, table: pl.DataFrame) -> pl.DataFrame:
    """Read from ``cache`` the alert detections of each ``ztf_name`` in ``table``, as fluxes under its ``name``."""
    photometry = pl.read_csv(cache.get_path(ZTF_FILE)).join(
        table.select("name", "ztf_name"), left_on="name", right_on="ztf_name", maintain_order="left"
    )
    return photometry.select(
        "mjd",
        pl.col("band").str.to_lowercase(),
        name="name_right",
        flux=_FLUX_FROM_MAG,
        flux_err=_FLUX_FROM_MAG * pl.col("mag_err") / MAG_PER_LN_FLUX,
    )


def load_ztf_curves(cache: DataCache, labels: pl.DataFrame) -> LabeledCurves:
    """Load the ZTF alert curves of typed supernovae.

    Parameters
    ----------
    cache : DataCache
    labels : polars.DataFrame
        The labeled supernovae. Their rows keep every column; other typed objects get the ``sample`` "tns".

    Returns
    -------
    LabeledCurves
        With each one's ``fold``.
    """
    labeled = labels.drop_nulls("ztf_name").unique("ztf_name", keep="first", maintain_order=True)
    others = (
        read_supernovae(cache, "ztf_labels")
        .drop_nulls(["ra", "ztf_name"])
        .join(labeled, on="ztf_name", how="anti", maintain_order="left")
    )
    others = others.unique("ztf_name", keep="first", maintain_order=True)
    others = assign_nearby_folds(
        others.select(*_OBJECT_COLUMNS, "ztf_name", "true_class", sample=pl.lit("tns")), labels
    )
    table = pl.concat([labeled, others], how="diagonal_relaxed")
    curves = join_photometry(table, read_ztf_photometry(cache, table), lookup_table_ebv(table))
    # Ages count from the first detection, so unrelated ones long before the supernova are dropped.
    cleaned, points = clean_light_curves(curves.points, len(curves.table)), curves.points
    first_mjd = take_or_default(cleaned.points.mjd, cleaned.find_detection_range()[0], np.nan)
    return LabeledCurves(curves.table, points.filter_by(points.mjd > first_mjd[points.transient_index] - 10))


def _convert_literature_mags(photometry: pl.DataFrame) -> pl.DataFrame:
    """Convert magnitudes and limits to AB fluxes. Johnson and Cousins bands are Vega unless they are marked AB."""
    offset = pl.col("band").replace_strict(dict(_VEGA_TO_AB_MAG), default=0.0) * pl.col("system").ne_missing("AB")
    detected_err = _FLUX_FROM_MAG * pl.col("mag_err").fill_null(0.1).clip(0.02) / MAG_PER_LN_FLUX
    return photometry.with_columns(pl.col("mag") + offset).with_columns(
        flux=pl.when("upper_limit").then(0).otherwise(_FLUX_FROM_MAG),
        flux_err=pl.when("upper_limit").then(_FLUX_FROM_MAG / LIMIT_SIGMAS).otherwise(detected_err),
    )


def load_superluminous_curves(cache: DataCache, labels: pl.DataFrame) -> LabeledCurves:
    """Load the superluminous supernovae of Gomez et al. (2024), with the folds of ``labels``."""
    table = assign_nearby_folds(read_supernovae(cache, "slsne").filter(pl.col("quality") != "Bronze"), labels)
    photometry = _convert_literature_mags(read_table(cache, "slsne/photometry").filter(~pl.col("ignore")))
    return join_photometry(table, photometry, np.zeros(len(table)))


@dataclass(frozen=True)
class RealCurves:
    """Every real curve that may be trained on.

    Attributes
    ----------
    ztf, superluminous : LabeledCurves
        The sets that are scored out of fold.
    literature : LabeledCurves
        ``superluminous``, the Open Supernova Catalog, and the rows of YSE that are in FLEET.
    scored : polars.DataFrame
        ``ra``, ``dec`` and ``fold`` of the supernovae that are scored.
    """

    ztf: LabeledCurves
    superluminous: LabeledCurves
    literature: LabeledCurves
    scored: pl.DataFrame


def find_folds(scored: pl.DataFrame, table: pl.DataFrame) -> Array:
    """Find the fold of each row of ``table`` among the supernovae in ``scored``, by position; or -1."""
    return take_or_default(scored["fold"].to_numpy(), match_rows(table, scored, _SAME_TRANSIENT_ARCSEC), -1)


def load_real_curves(cache: DataCache, labels: pl.DataFrame) -> RealCurves:
    """Load every training curve from ``cache``, in the folds of the labeled supernovae ``labels``."""
    ztf, superluminous = load_ztf_curves(cache, labels), load_superluminous_curves(cache, labels)
    outside_fleet = superluminous.table.filter(pl.col("fleet_name").is_null())
    scored = pl.concat(
        [table.select("ra", "dec", "fold") for table in (ztf.table, outside_fleet)], how="vertical_relaxed"
    )

    catalog = read_supernovae(cache, "osc").drop_nulls("ra").filter(pl.col("true_class") != "SLSN")
    photometry = read_table(cache, "osc/photometry").filter(pl.col("telescope").ne_missing("Swift"))
    is_forced, scale = pl.col("flux_err").is_not_null(), 10 ** (0.4 * (ZERO_POINT - pl.col("zp")))
    forced = photometry.filter(is_forced).with_columns(pl.col("flux", "flux_err") * scale)
    photometry = pl.concat([forced, _convert_literature_mags(photometry.filter(~is_forced))], how="vertical_relaxed")
    yse = read_supernovae(cache, "yse_dr1").drop_nulls("fleet_name")
    parts = [
        superluminous,
        join_photometry(catalog, photometry, lookup_table_ebv(catalog)),
        join_photometry(yse, read_table(cache, "yse_dr1/photometry"), lookup_table_ebv(yse)),
    ]
    table = pl.concat([part.table.select(*_OBJECT_COLUMNS, "true_class") for part in parts], how="vertical_relaxed")
    first_rows = np.cumsum([0, *(len(part.table) for part in parts[:-1])])
    points = Points.concatenate(
        [
            part.points.replace(transient_index=part.points.transient_index + row)
            for part, row in zip(parts, first_rows, strict=True)
        ]
    )
    detection_count = np.bincount(points.transient_index, points.snr >= FIRM_SNR, len(table))
    literature = LabeledCurves(table.with_columns(fold=find_folds(scored, table)), points)
    return RealCurves(ztf, superluminous, literature.take(np.flatnonzero(detection_count >= 8)), scored)


def load_first_detections(cache: DataCache) -> pl.DataFrame:
    """Load the discovery and peak magnitude of each ZTF light curve.

    Parameters
    ----------
    cache : DataCache

    Returns
    -------
    polars.DataFrame
        ``ztf_name``, ``discovery_mag`` and the r-band ``peak_mag``. Detections 100 days or more before the peak are
        ignored.
    """
    points = pl.read_csv(cache.get_path(ZTF_FILE)).sort("name", "mjd")
    peak_mjd = pl.col("mjd").get(pl.col("mag").arg_min()).over("name")
    return (
        points.filter(pl.col("mjd") > peak_mjd - 100)
        .group_by(ztf_name="name", maintain_order=True)
        .agg(discovery_mag=pl.col("mag").first(), peak_mag=pl.col("mag").filter(pl.col("band") == "R").min())
        .drop_nulls()
    )
