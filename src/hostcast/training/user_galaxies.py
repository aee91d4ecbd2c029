"""Read a user's galaxies with masses and SFRs, including the files of Zou et al. (2022), with SPLASH's cuts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from hostcast.errors import HostcastError
from hostcast.galaxies.hosts import EXTINCTION, OPTICAL_BANDS
from hostcast.io.column_aliases import find_columns, normalize_column_name
from hostcast.io.column_parser import ColumnParser, is_on_sky
from hostcast.io.table_reader import load_table
from hostcast.io.value_parsing import as_text, parse_numbers
from hostcast.models.published.imputer import impute_missing
from hostcast.models.published.splash import MAX_REDSHIFT
from hostcast.numerics.arrays import fill_nan
from hostcast.sky.dust import lookup_ebv
from hostcast.training.fit_splash import DEFAULT_LABEL_ERRS, TrainingGalaxies

_ZOU_ID_COLUMN, _ZOU_MASS_COLUMN = "tractorid", "mstarbest"
_ZOU_SURVEYS = ("des", "hsc", "voice", "video")
_REQUIRED_COLUMNS = frozendict(redshift="redshift", logmass="log_mass", logsfr="log_sfr")  # by normalized name
_MIN_GALAXY_COUNT, _MAX_DONOR_COUNT = 100, 5000
_MIN_LABEL_ERR_DEX, _MIN_BAND_COUNT = 0.02, 2


def read_training_galaxies(sources: Sequence[Any], *, dereddened: bool) -> TrainingGalaxies:
    """Read the galaxies that have a mass, two or more bands and a spectroscopic redshift up to ``MAX_REDSHIFT``.

    Parameters
    ----------
    sources : sequence of tables or paths
        Tables of grizy, ``redshift``, ``log_mass`` and ``log_sfr``; or the SED-fit and photometry files of Zou et al.
        fields, with the fields in the same order in both.
    dereddened : bool
        Whether the magnitudes are already corrected for Galactic extinction.

    Returns
    -------
    TrainingGalaxies
        Missing bands are imputed from the galaxies that have all five.

    Raises
    ------
    HostcastError
        If a required column or one file of a field is missing, or fewer than 100 galaxies have all five bands.
    """
    plain_tables, sed_tables, photometry_tables = [], [], []
    for source in sources:
        table = _normalize_column_names(load_table(source, galaxies=True))
        if _ZOU_MASS_COLUMN in table.columns:
            sed_tables.append(table)
        elif _ZOU_ID_COLUMN in table.columns:
            photometry_tables.append(table)
        else:
            plain_tables.append(table)
    if len(sed_tables) != len(photometry_tables):
        raise HostcastError(
            f"galaxies has {len(sed_tables)} SED-fit and {len(photometry_tables)} photometry files of Zou et al.: "
            "give FIELD.v1.fits and FIELD_photcat.v1.fits for each field, with the fields in the same order"
        )
    tables = [*plain_tables, *map(_join_zou_tables, sed_tables, photometry_tables, strict=True)]
    galaxies = TrainingGalaxies.concatenate([_parse_galaxies(table, dereddened) for table in tables])
    complete_rows = np.flatnonzero(~np.isnan(galaxies.mags).any(axis=0))
    if len(complete_rows) < _MIN_GALAXY_COUNT:
        raise HostcastError(
            f"only {len(complete_rows)} galaxies have g, r, i, z, y, log_mass and a spectroscopic redshift up to "
            f"{MAX_REDSHIFT:g}: at least {_MIN_GALAXY_COUNT} are needed"
        )
    donors = galaxies.mags[:, complete_rows[:: len(complete_rows) // _MAX_DONOR_COUNT + 1]]
    return galaxies.replace(mags=impute_missing(galaxies.mags, donors))


def _normalize_column_names(table: pl.DataFrame) -> pl.DataFrame:
    """Rename the columns with ``normalize_column_name``, keeping the first of any that collide."""
    return table.select(**{normalize_column_name(name): pl.col(name) for name in reversed(table.columns)})


def _join_zou_tables(sed_table: pl.DataFrame, photometry: pl.DataFrame) -> pl.DataFrame:
    """Join the two files of a field, taking each band from the survey with the fewest missing values."""
    band_columns = {}
    for band in OPTICAL_BANDS:
        if names := [name for survey in _ZOU_SURVEYS if (name := f"mag{band}{survey}") in photometry.columns]:
            band_columns[band] = min(names, key=lambda name: np.isnan(parse_numbers(photometry[name])[0]).sum())
    table = sed_table.join(photometry.select(_ZOU_ID_COLUMN, **band_columns), on=_ZOU_ID_COLUMN, maintain_order="left")
    labels: dict[str, pl.Expr] = {}
    for label_name, zou_name in (("logmass", _ZOU_MASS_COLUMN), ("logsfr", "sfrbest")):
        value = pl.when(pl.col(zou_name) > 0).then(zou_name)
        labels |= {label_name: value.log10(), f"{label_name}err": pl.col(f"{zou_name}err") / value / np.log(10)}
    is_spectroscopic = as_text(table["ztype"]).str.contains("(?i)spec")
    position_columns = {"ra", "dec"} & set(table.columns)
    return table.filter(is_spectroscopic).select("redshift", *band_columns, *position_columns, **labels)


def _parse_galaxies(table: pl.DataFrame, dereddened: bool) -> TrainingGalaxies:
    """Parse a table with normalized column names, and apply the cuts. Missing bands remain NaN."""
    label_columns = {name: name for name in ("logmass", "logsfr", "logmasserr", "logsfrerr") if name in table.columns}
    column_names = find_columns(tuple(table.columns), galaxies=True) | label_columns
    if missing_names := [name for key, name in _REQUIRED_COLUMNS.items() if key not in column_names]:
        raise HostcastError(
            f"galaxies has no column {' or '.join(missing_names)}: "
            "give redshift, log_mass and log_sfr, with g, r, i, z and y"
        )
    parser = ColumnParser(table.get_column, column_names, len(table))
    mags = parser.parse_photometry("")[0]
    ra, dec = parser.parse_position("ra", "dec", sentinels=True)
    if not dereddened:
        mags -= EXTINCTION * lookup_ebv(np.where(is_on_sky(ra, dec), ra, np.nan), dec)
    mags = mags[: len(OPTICAL_BANDS)]
    redshift, redshift_err = parser.parse_redshift()
    log_mass, log_sfr = parser.parse_number("logmass"), parser.parse_number("logsfr")
    labels = np.array([log_mass, np.where(np.abs(log_sfr) < 9, log_sfr, np.nan)])
    label_errs = np.array([parser.parse_non_negative(name, 9) for name in ("logmasserr", "logsfrerr")])
    label_errs = np.maximum(fill_nan(label_errs, DEFAULT_LABEL_ERRS), _MIN_LABEL_ERR_DEX)
    is_valid = (redshift <= MAX_REDSHIFT) & (redshift_err < 0.01) & (np.abs(log_mass - 9) < 5)
    is_valid &= (~np.isnan(mags)).sum(axis=0) >= _MIN_BAND_COUNT
    is_valid[list(parser.row_errors)] = False
    return TrainingGalaxies(mags, redshift, labels, label_errs).take(np.flatnonzero(is_valid))
