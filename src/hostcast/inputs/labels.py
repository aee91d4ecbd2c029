"""Load tables of spectroscopically classified supernovae: the bundled one, or a user's."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from hostcast.errors import HostcastError
from hostcast.galaxies.hosts import OPTICAL_BANDS
from hostcast.galaxies.morphology import format_morphology
from hostcast.inputs.curve_tables import nest_points
from hostcast.inputs.photometry import read_nested
from hostcast.inputs.recorded_options import read_recorded_options
from hostcast.inputs.transients import Transients, read_transients, resolve_layout
from hostcast.io.column_aliases import resolve_columns
from hostcast.io.column_roles import LABELS, TRANSIENTS
from hostcast.io.table_adapters import wrap_table
from hostcast.io.table_reader import load_table
from hostcast.io.value_parsing import as_text, parse_numbers
from hostcast.numerics.arrays import Array
from hostcast.sky.dust import EXTINCTION_PER_EBV
from hostcast.sky.magnitudes import VALID_MAG_RANGE
from hostcast.transients.taxonomy import CLASSES, Taxonomy

LABELS_PATH = Path(__file__).parents[1] / "data" / "supernovae.parquet"


def shipped_labels() -> pl.DataFrame:
    """Load the bundled table of classified supernovae.

    Returns
    -------
    polars.DataFrame
        FLEET's supernovae, and those of the Bright Transient Survey that FLEET lacks. Magnitudes are dereddened.
    """
    return pl.read_parquet(LABELS_PATH, glob=False)


@dataclass(frozen=True)
class LabeledTable:
    """The usable rows of a table of classified supernovae.

    Attributes
    ----------
    table : polars.DataFrame
        Dereddened, with the standard column names, ``true_class`` and ``peak_mag``; and ``discovery_mag`` and
        ``light_curve`` if the input has them.
    excluded_row_counts : Counter of str
        The number of excluded rows, by cause.
    """

    table: pl.DataFrame
    excluded_row_counts: Counter[str]

    def __str__(self) -> str:
        summary = f"Used {len(self.table):,} supernovae."
        causes = "; ".join(f"{row_count:,} {cause}" for cause, row_count in self.excluded_row_counts.most_common(6))
        return f"{summary} Left out {self.excluded_row_counts.total():,}: {causes}." if causes else summary


def load_labeled_table(source: Any, columns: Mapping[str, str] | None = None) -> pl.DataFrame:
    """Load a table of classified supernovae, and rename the user's columns to their roles.

    Parameters
    ----------
    source : table or path
    columns : mapping of str to str, optional
        As for ``Classifier``, with the further roles ``type`` and ``peak_mag``.

    Returns
    -------
    polars.DataFrame
    """
    table, overrides = load_table(source), frozendict(columns or {})
    for vocabulary in (LABELS, TRANSIENTS):
        given = frozendict(item for item in overrides.items() if (item[0] in LABELS.roles) == (vocabulary is LABELS))
        chosen = resolve_columns(tuple(table.columns), vocabulary, given).columns
        renames = {chosen[role]: role for role in given if role in chosen}
        by_alias = resolve_columns(tuple(table.columns), vocabulary).columns
        superseded = {by_alias.get(role, role) for role in given}.union(given) - {*renames, *chosen.values()}
        table = table.drop(superseded, strict=False).rename(renames)
    return table


def read_labeled_table(table: pl.DataFrame, taxonomy: Taxonomy, *, dereddened: bool) -> LabeledTable:
    """Standardize a table of classified supernovae, excluding invalid rows and unknown types.

    Parameters
    ----------
    table : polars.DataFrame
        Transients, with a column of spectroscopic types.
    taxonomy : Taxonomy
        Maps each type to a class.
    dereddened : bool
        Whether the magnitudes are already corrected for Galactic extinction.

    Returns
    -------
    LabeledTable
        The usable rows, and the counts of the others.

    Raises
    ------
    HostcastError
        If ``table`` has no type column.
    """
    label_columns = resolve_columns(tuple(table.columns), LABELS).require_columns()
    if "type" not in label_columns:
        raise HostcastError(
            f"found no spectroscopic types among the columns {', '.join(table.columns[:9])}: name theirs type"
        )
    recorded = read_recorded_options(wrap_table(table))
    layout = resolve_layout(tuple(table.columns), overrides=frozendict(recorded.get("columns", {})))
    dereddened = dereddened or recorded.get("dereddened", False)
    transients = read_transients(table.get_column, layout, len(table), dereddened=dereddened)
    types = as_text(table[label_columns["type"]]).fill_null("")
    classes = types.replace_strict({name: taxonomy.find_node(name) for name in types.unique()}, return_dtype=pl.String)
    peak_mag = np.full(len(table), np.nan)
    if "peak_mag" in label_columns:
        peak_mag = parse_numbers(table[label_columns["peak_mag"]])[0] - EXTINCTION_PER_EBV["r"] * transients.removed_ebv
    min_mag, max_mag = VALID_MAG_RANGE
    name_column = layout.column_names.get("name")
    standardized = pl.DataFrame(
        {
            "name": as_text(table[name_column] if name_column else pl.int_range(len(table), eager=True)),
            "true_class": classes,
            **_collect_standard_columns(transients),
            "peak_mag": np.where((peak_mag > min_mag) & (peak_mag < max_mag), peak_mag, np.nan),
        },
        nan_to_null=True,
    )
    if "discovery_mag" in layout.column_names:
        standardized = standardized.with_columns(pl.Series("discovery_mag", transients.discovery_mag, nan_to_null=True))
    if len(points := read_nested({name: table[name] for name in layout.light_curve_columns}, Counter())):
        standardized = standardized.with_columns(
            nest_points(points.remove_extinction(transients.removed_ebv), len(table))
        )
    is_invalid = np.isin(np.arange(len(table)), list(transients.row_errors))
    excluded_row_counts = Counter(
        f"of type {name!r}" if name else "with no type" for name in types.filter(classes.is_null())
    )
    excluded_row_counts += Counter({"unreadable": int((is_invalid & classes.is_not_null().to_numpy()).sum())})
    return LabeledTable(standardized.filter(~is_invalid, pl.col("true_class").is_not_null()), excluded_row_counts)


def _collect_standard_columns(transients: Transients) -> dict[str, Array | pl.Series]:
    positions, hosts = transients.positions, transients.hosts
    return {
        "ra": positions.ra,
        "dec": positions.dec,
        "host_ra": positions.host_ra,
        "host_dec": positions.host_dec,
        "offset_arcsec": positions.offset_arcsec,
        **{f"host_{band}": mags for band, mags in zip(OPTICAL_BANDS, hosts.mags, strict=False)},
        **{f"host_{band}_err": errs for band, errs in zip(OPTICAL_BANDS, hosts.mag_errs, strict=False)},
        "host_radius_arcsec": hosts.radius_arcsec,
        "host_limit_mag": hosts.limit_mag,
        "host_morphology": format_morphology(hosts.morphology),
        "host_concentration": hosts.concentration,
        "host_color_gradient": hosts.color_gradient,
        "redshift": hosts.redshift,
        "redshift_err": hosts.redshift_err,
        "depth": transients.depth,
    }


def encode_classes(table: pl.DataFrame, classes: Sequence[str] = CLASSES) -> Array:
    """Encode the class of each row as an integer.

    Parameters
    ----------
    table : polars.DataFrame
        Has the column ``true_class``.
    classes : sequence of str
        Includes every value of ``true_class``.

    Returns
    -------
    ndarray of int, shape (row_count,)
        Indices into ``classes``.
    """
    return table["true_class"].cast(pl.Enum(classes)).to_physical().to_numpy().astype(np.intp)
