"""The training table of the host term: the bundled supernovae, with further measurements and further surveys.

Its sources state no licence, so it is built from the data cache and is not distributed.
"""

import numpy as np
import polars as pl

from hostcast.datasets.cache import DataCache
from hostcast.datasets.held_out import load_held_out_host_positions
from hostcast.datasets.real_light_curves import lookup_table_ebv, match_rows
from hostcast.datasets.supernovae import extend_folds
from hostcast.galaxies.hosts import OPTICAL_BANDS
from hostcast.galaxies.structure import build_structure_columns
from hostcast.io.column_parser import KRON_LOSS_MAG, KRON_RADII_PER_HALF_LIGHT
from hostcast.sky.cosmology import compute_distance_modulus
from hostcast.sky.dust import EXTINCTION_PER_EBV
from hostcast.transients.taxonomy import CLASSES

PS1_HOSTS_FILE, ZTF_LABELS_FILE = "tables/ps1_hosts/objects.parquet", "tables/ztf_labels/objects.parquet"
_GHOST_FILE, _OSC_FILE = "tables/ghost/objects.parquet", "tables/osc/types.parquet"
HOST_SUPERNOVA_FILES = (PS1_HOSTS_FILE, ZTF_LABELS_FILE, _GHOST_FILE, _OSC_FILE)
SAME_TRANSIENT_ARCSEC, _HELD_OUT_HOST_ARCSEC = 3.0, 30.0
#: The median directional light radius over the Kron radius, in the hosts that FLEET shares.
_LIGHT_RADIUS_PER_KRON = 0.9
#: Two measurements of a supernova's host that differ by more than this in i are of different galaxies.
_SAME_HOST_MAG = 0.6
#: GHOST's rest-frame r, g − r and r − i minus FLEET's observed ones for the same hosts: (constant, slope with z).
_GHOST_OFFSETS_MAG = frozendict(r=(0.18, -0.5), g_r=(0.06, -1.0), r_i=(0.04, -0.55))
_MAX_GHOST_REDSHIFT, _MAX_REDSHIFT_DIFFERENCE = 0.2, 0.01
#: The discovery surveys that have their own selection, by a pattern of their names. The first match applies.
_SURVEY_PATTERNS = frozendict(
    lsq=r"^LSQ",
    ps1=r"^PS\d",
    asassn=r"^ASASSN",
    recent=r"^(SN|AT)20(1[6-9]|2\d)",
    targeted=r"^SN(1\d{3}|20\d\d)",
)


def load_host_training_table(cache: DataCache, labels: pl.DataFrame) -> pl.DataFrame:
    """Add Pan-STARRS measurements to the bundled supernovae, and append those of other surveys.

    Parameters
    ----------
    cache : DataCache
    labels : polars.DataFrame
        From ``load_labeled_supernovae`` or ``shipped_labels``.

    Returns
    -------
    polars.DataFrame
        The rows of ``labels`` in their order and folds, then the rows with ``is_auxiliary`` set, which train only the
        class network. ``labels`` itself if ``cache`` lacks any of ``HOST_SUPERNOVA_FILES``.
    """
    if not all(cache.has_file(name) for name in HOST_SUPERNOVA_FILES):
        return labels
    panstarrs = load_panstarrs_hosts(cache)
    table = _add_panstarrs_columns(labels, panstarrs).with_columns(is_auxiliary=False)
    sources = [
        panstarrs.with_columns(sample=pl.lit("ztf")),
        _read_ghost(cache),
        load_typed_positions(cache, ZTF_LABELS_FILE).with_columns(sample=pl.lit("ztf")),
        load_typed_positions(cache, _OSC_FILE).with_columns(sample=_get_discovery_survey("osc")),
    ]
    held_out = pl.DataFrame(dict(zip(("ra", "dec"), load_held_out_host_positions(cache), strict=True)))
    for source in sources:
        is_new = match_rows(source, table, SAME_TRANSIENT_ARCSEC) < 0
        is_new &= match_rows(source, held_out, _HELD_OUT_HOST_ARCSEC) < 0
        # PTF's core-collapse hosts are held out, which leaves it with one class and so with no information.
        is_usable = (pl.col("redshift") > 0) & ~pl.col("name").str.contains("^i?PTF")
        rows = source.filter(is_new, is_usable).with_columns(is_auxiliary=True)
        table = pl.concat([table, rows], how="diagonal_relaxed")
    return table.with_columns(fold=extend_folds(table, np.random.default_rng(0))).filter(pl.col("fold") >= 0)


def load_typed_positions(cache: DataCache, file_name: str) -> pl.DataFrame:
    """Load ``name``, ``ra``, ``dec``, ``redshift`` and ``true_class`` of the supernovae in the table ``file_name``."""
    return _read_supernovae(cache, file_name).select("name", "ra", "dec", "redshift", "true_class")


def _read_supernovae(cache: DataCache, file_name: str) -> pl.DataFrame:
    table = pl.read_parquet(cache.get_path(file_name)).rename({"class": "true_class"})
    return table.filter(pl.col("true_class").is_in(CLASSES)).drop_nulls(["ra", "dec"])


def load_panstarrs_hosts(cache: DataCache) -> pl.DataFrame:
    """Load the supernovae of Aleo et al. (2024) with the Pan-STARRS measurements of their hosts.

    Parameters
    ----------
    cache : DataCache

    Returns
    -------
    polars.DataFrame
        The input columns of ``classify``, dereddened and on FLEET's system, and ``true_class``. Offsets are missing
        for certain years, so they are recovered from the offset in light radii.
    """
    table = _read_supernovae(cache, PS1_HOSTS_FILE)
    ebv = lookup_table_ebv(table)
    psf, kron = ({band: pl.col(f"{band}{kind}Mag") for band in OPTICAL_BANDS} for kind in ("PSF", "Kron"))
    return table.select(
        "name",
        "ra",
        "dec",
        "redshift",
        "true_class",
        **{f"host_{band}": kron[band] - KRON_LOSS_MAG - EXTINCTION_PER_EBV[band] * ebv for band in OPTICAL_BANDS},
        **{f"host_{name}": value for name, value in build_structure_columns(psf, kron, pl.col("rKronRad")).items()},
        host_radius_arcsec=pl.col("rKronRad") / KRON_RADII_PER_HALF_LIGHT,
        offset_arcsec=pl.coalesce("host_offset", pl.col("dist_dlr") * pl.col("rKronRad") * _LIGHT_RADIUS_PER_KRON),
    )


def _add_panstarrs_columns(labels: pl.DataFrame, panstarrs: pl.DataFrame) -> pl.DataFrame:
    """Fill the host columns that ``labels`` lacks where both tables have the same host, matching the i magnitudes."""
    match_index = pl.Series(match_rows(labels, panstarrs, SAME_TRANSIENT_ARCSEC)).replace(-1, None)
    matched = panstarrs.select(pl.selectors.matches("^host_|^offset_arcsec$").gather(match_index))
    shift_mag = labels["host_i"] - matched["host_i"]
    matched = matched.with_columns(pl.col(f"host_{band}") + shift_mag for band in OPTICAL_BANDS)
    matched = matched.select(pl.when(shift_mag.abs() < _SAME_HOST_MAG).then(pl.all()))
    return labels.with_columns(
        labels[column.name].fill_null(column) if column.name in labels.columns else column for column in matched
    )


def _read_ghost(cache: DataCache) -> pl.DataFrame:
    """Read GHOST, and convert its rest-frame photometry back to observed magnitudes."""
    table = _read_supernovae(cache, _GHOST_FILE).filter(
        pl.col("redshift").is_between(0, _MAX_GHOST_REDSHIFT, closed="right"),
        (pl.col("redshift") - pl.col("sn_redshift")).abs() < _MAX_REDSHIFT_DIFFERENCE,
    )
    offsets = {name: constant + slope * pl.col("redshift") for name, (constant, slope) in _GHOST_OFFSETS_MAG.items()}
    r_mag = pl.col("approx_abs_r") + compute_distance_modulus(table["redshift"].to_numpy()) - offsets["r"]
    return table.select(
        "name",
        "ra",
        "dec",
        "redshift",
        "true_class",
        sample=_get_discovery_survey("ghost"),
        host_g=r_mag + pl.col("approx_gr") - offsets["g_r"],
        host_r=r_mag,
        host_i=r_mag - (pl.col("approx_abs_r") - pl.col("approx_abs_i") - offsets["r_i"]),
        offset_arcsec="host_offset",
    )


def _get_discovery_survey(prefix: str) -> pl.Expr:
    """Name each row's sample by ``prefix`` and the survey that its ``name`` implies."""
    surveys = (
        pl.when(pl.col("name").str.contains(pattern)).then(pl.lit(survey))
        for survey, pattern in _SURVEY_PATTERNS.items()
    )
    return f"{prefix}-" + pl.coalesce(*surveys, pl.lit("other"))
