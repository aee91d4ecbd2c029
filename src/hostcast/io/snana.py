"""Read SNANA text and FITS files as one row per transient, with its light curve in list columns."""

import re
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import polars as pl
lazy from astropy.io import fits
lazy from astropy.table import Table

from hostcast.errors import HostcastError
from hostcast.galaxies.hosts import OPTICAL_BANDS
lazy from hostcast.io.astropy_tables import to_series

#: The zero point of FLUXCAL in a file that does not state ``ZP_FLUXCAL``.
_DEFAULT_ZERO_POINT = 27.5
_LIGHT_CURVE_KEYWORDS = frozendict(mjd=("MJD",), band=("BAND", "FLT"), fluxcal=("FLUXCAL",), fluxcalerr=("FLUXCALERR",))
#: The keywords of each standard column, in order of precedence.
_POSITION_KEYWORDS = frozendict(
    {
        ("ra", "dec"): (("RA", "DEC"), ("RA", "DECL")),
        ("host_ra", "host_dec"): (("HOSTGAL_RA", "HOSTGAL_DEC"), ("RA_HOST", "DEC_HOST"), ("VETTED_RA", "VETTED_DEC")),
    }
)
_REDSHIFT_KEYWORDS = frozendict(
    redshift=("REDSHIFT_HELIO", "REDSHIFT_FINAL", "REDSHIFT_CMB"),
    host_redshift=("HOSTGAL_SPECZ", "VETTED_HOST_GALAXY_REDSHIFT"),
    redshift_phot=("HOSTGAL_PHOTOZ", "PHOTO_Z"),
)
#: Case tells bands apart: SDSS has both g and G.
_HOST_KEYWORDS = frozendict(
    {
        f"host_{band}{suffix}": (f"{key}_{band}", f"{key}_{band.upper()}")
        for band in OPTICAL_BANDS
        for suffix, key in (("", "HOSTGAL_MAG"), ("_err", "HOSTGAL_MAGERR"))
    }
    | {"offset_arcsec": ("HOSTGAL_SNSEP",)}
)
#: The meaning of each band letter that a survey redefines.
_SURVEY_BANDS: Mapping[str, Mapping[str, str]] = frozendict(
    YSE={"X": "g", "Y": "r"},
    CSP=dict.fromkeys("mno", "V"),
    CFA3S=dict(zip("abcde", "UBVRI", strict=True)),
)
#: A file that lists more filters than this merges surveys, and relabels their bands with arbitrary letters.
_MAX_NATIVE_FILTER_COUNT = 16
_TYPE_KEYWORDS = ("SPEC_CLASS", "SIM_TYPE_NAME")
_TYPES_BY_CODE = frozendict(
    {
        str(code): name
        for name, codes in {
            "Ia": (1, 118, 120),
            "II": (20, 22, 23, 29, 113, 117),
            "IIn": (21,),
            "Ibc": (32, 33, 39, 111, 112, 115),
        }.items()
        for code in codes
    }
)
_STRUCTURE_KEYWORDS = ("SNID", "SURVEY", "ZP_FLUXCAL", "PTROBS_MIN", "PTROBS_MAX", "NVAR", "VARLIST", "VARNAMES", "OBS")


def is_snana_text(file_prefix: bytes) -> bool:
    """Test whether ``file_prefix``, the first bytes of a file, has ``SNID`` and ``SURVEY`` or a list of columns."""
    has_name = re.search(rb"(?m)^\s*SNID:", file_prefix)
    return bool(has_name and re.search(rb"(?m)^\s*(SURVEY|VARLIST|VARNAMES):", file_prefix))


def read_snana_text(texts: Iterable[tuple[Path, str]]) -> pl.DataFrame:
    """Read SNANA text files.

    Parameters
    ----------
    texts : iterable of (Path, str)
        The path and content of each transient's file.

    Returns
    -------
    polars.DataFrame
        One row per transient: standard columns, and then the other header keywords.

    Raises
    ------
    HostcastError
        If a file is truncated.
    """
    return _to_standard_columns(pl.DataFrame([_parse_text(*item) for item in texts], infer_schema_length=None))


def _parse_text(path: Path, text: str) -> dict[str, object]:
    """Parse one file to a value per header keyword and a list per light-curve column."""
    lines = [line.partition("#")[0].split() for line in text.splitlines()]
    header = {words[0][:-1]: words[1:] for words in lines if len(words) > 1 and words[0].endswith(":")}
    rows = [words[1:] for words in lines if words[:1] == ["OBS:"]]
    names = [name.upper() for name in header.get("VARLIST") or header.get("VARNAMES", [])]
    declared_count = header.get("NOBS", [""])[0]
    is_short = declared_count.isdigit() and len(rows) < int(declared_count) and not re.search(r"(?m)^\s*END", text)
    if is_short or any(len(row) < len(names) for row in rows):
        raise HostcastError(
            f"{path} is cut short (its OBS lines do not match NOBS and VARLIST): get a fresh copy", path=path
        )
    if rows and not names:
        raise HostcastError(f"{path} has OBS lines, but no VARLIST line to name their columns: add one", path=path)
    record: dict[str, Any] = _parse_header(header, text)
    points = {name: [row[index] for row in rows] for index, name in enumerate(names)}
    if bands := points.pop("BAND", None) or points.pop("FLT", None):
        name_by_letter, is_vega = _define_bands(set(bands), record.get("SURVEY", ""), record.get("FILTERS", ""), text)
        points["BAND"] = [name_by_letter[band] for band in bands]
        record |= {"mag_system": "Vega"} if is_vega else {}
    return record | {name: points[name] for name in ("MJD", "BAND", "FLUXCAL", "FLUXCALERR") if name in points}


def _parse_header(header: Mapping[str, list[str]], text: str) -> dict[str, str]:
    record = {key: words[0] if re.match(r"[+-]?\.?\d", words[0]) else " ".join(words) for key, words in header.items()}
    record |= {f"{key}_ERR": words[2] for key, words in header.items() if words[1:2] == ["+-"] and len(words) > 2}
    filters = header.get("FILTERS", [""])
    bands = [name[-1] for name in filters] if len(filters) > 1 else filters[0]
    for key in ("HOSTGAL_MAG", "HOSTGAL_MAGERR"):
        record |= {f"{key}_{band}": value for band, value in zip(bands, header.get(key, []), strict=False)}
        record.pop(key, None)
    if match := re.search(r"(?m)^VETTED_HOST_GALAXY_COORDS.*:\s*\((\S+),\s*(\S+)\)", text):
        record["VETTED_RA"], record["VETTED_DEC"] = match.groups()
    return record


def _define_bands(letters: set[str], survey: str, filters: str, text: str = "") -> tuple[dict[str, str], bool]:
    """Name the band of each of ``letters``, and test whether all are Johnson-Cousins bands, whose system is Vega."""
    subsurvey = re.sub(r".*\((.*)\)", r"\1", survey).upper()
    defined_bands = dict(_SURVEY_BANDS.get(subsurvey, {}))
    if comment := re.search(r"(?m)^FILTERS:.*#\s*(\w+)\s*->\s*(\w+)", text):
        defined_bands = dict(zip(comment[2], comment[1], strict=False))
    is_relabeled = filters.isalpha() and len(filters) > _MAX_NATIVE_FILTER_COUNT
    bands = {
        letter: defined_bands.get(letter)
        or (f"{letter}, which {survey} redefines" if is_relabeled and len(letter) == 1 else letter)
        for letter in letters
    }
    return bands, set(bands.values()) <= set("UBVRI") and bool({"B", "V"} & set(bands.values()))


def get_photometry_path(head_path: Path) -> Path:
    """Get the path of the PHOT file of ``head_path``, or ``head_path`` itself if its name lacks ``HEAD``."""
    names = {"HEAD": "PHOT", "head": "phot", "Head": "Phot"}
    return head_path.with_name(re.sub("(HEAD|[Hh]ead)(?!.*(HEAD|[Hh]ead))", lambda m: names[m[0]], head_path.name))


def read_snana_fits(head: pl.DataFrame, path: Path) -> pl.DataFrame:
    """Join a HEAD table to the light curves in its PHOT file, if that file exists.

    Parameters
    ----------
    head : polars.DataFrame
        The contents of the HEAD file.
    path : Path
        The HEAD file.

    Returns
    -------
    polars.DataFrame
        One row per transient: standard columns, and then the other columns of ``head``.

    Raises
    ------
    HostcastError
        If the PHOT file is truncated.
    """
    with warnings.catch_warnings(action="ignore"):
        header = fits.getheader(path) if path.is_file() and ".fit" in path.name.lower() else {}
    head = head.with_columns(pl.lit(header[key]).alias(key) for key in ("SURVEY", "ZP_FLUXCAL") if key in header)
    base_paths = (get_photometry_path(path), path.with_name(Path(header.get("PHOTFILE") or path).name))
    paths = (base.with_name(base.name.removesuffix(".gz") + suffix) for base in base_paths for suffix in ("", ".gz"))
    stem = path.name.removesuffix(".gz")
    photometry_path = next((other for other in paths if other.is_file() and not other.name.startswith(stem)), None)
    if photometry_path is None:
        return _to_standard_columns(head)
    with warnings.catch_warnings(action="ignore"):
        photometry = Table.read(photometry_path, format="fits")
    if (head["PTROBS_MAX"] > len(photometry)).any():
        raise HostcastError(
            f"{photometry_path} has {len(photometry):,} rows, fewer than PTROBS_MAX in {path}: get a fresh copy",
            path=path,
        )
    names = [name for names in _LIGHT_CURVE_KEYWORDS.values() for name in names if name in photometry.colnames]
    points = pl.DataFrame({name: to_series(photometry[name]) for name in names})
    for name in {"BAND", "FLT"} & set(names):
        letters = points[name].fill_null("").str.strip_chars()
        bands, _ = _define_bands(set(letters.unique()), header.get("SURVEY", ""), header.get("FILTERS", ""))
        points = points.with_columns(letters.replace_strict(bands))
    point_index = head.select(point=pl.int_ranges(pl.col("PTROBS_MIN") - 1, "PTROBS_MAX")).with_row_index("row")
    point_index = point_index.explode("point", empty_as_null=True)
    curves = points[point_index["point"]].group_by(point_index["row"], maintain_order=True).all().drop("row")
    return _to_standard_columns(head.drop(names, strict=False).hstack(curves))


def _to_standard_columns(table: pl.DataFrame) -> pl.DataFrame:
    """Convert the keywords that hostcast reads, in which a missing value is −9 or less, and keep the others."""
    names = set(table.columns)

    def get_number(key: str) -> pl.Expr:
        return pl.col(key).cast(pl.Float64, strict=False) if key in names else pl.lit(None, pl.Float64)

    columns = {"name": pl.col("SNID").cast(pl.String).str.strip_chars()}
    for (ra_name, dec_name), key_pairs in _POSITION_KEYWORDS.items():
        if pairs := [(get_number(ra), get_number(dec)) for ra, dec in key_pairs if {ra, dec} <= names]:
            masks = [(ra >= -360) & (dec.abs() <= 90) & ~((ra == dec) & ra.is_in([0.0, -9.0])) for ra, dec in pairs]
            columns[ra_name] = pl.coalesce(pl.when(m).then(ra % 360) for m, (ra, _) in zip(masks, pairs, strict=True))
            columns[dec_name] = pl.coalesce(pl.when(m).then(dec) for m, (_, dec) in zip(masks, pairs, strict=True))
    for name, keys in _REDSHIFT_KEYWORDS.items():
        if present_keys := [key for key in keys if key in names]:
            for suffix in ("", "_err"):
                columns[name + suffix] = pl.coalesce(
                    pl.when(get_number(key) > 0).then(get_number(key + suffix.upper()).fill_null(0).clip(0))
                    for key in present_keys
                )
    for name, keys in _HOST_KEYWORDS.items():
        if values := [get_number(key) for key in keys if key in names]:
            columns[name] = pl.coalesce(pl.when(value > 0).then(value) for value in values)
    return _append_other_columns(table, columns)


def _append_other_columns(table: pl.DataFrame, columns: dict[str, pl.Expr]) -> pl.DataFrame:
    """Select ``columns``; the survey, type and light curve; and the keywords that are not read."""
    names = set(table.columns)
    columns["survey"] = pl.col("SURVEY") if "SURVEY" in names else pl.lit(None, pl.String)
    types = [pl.col(key).cast(pl.String) for key in _TYPE_KEYWORDS if key in names]
    if types := types + [pl.col("SNTYPE").cast(pl.String).replace(_TYPES_BY_CODE)] * ("SNTYPE" in names):
        columns["type"] = pl.coalesce(types)
    zero_point = pl.col("ZP_FLUXCAL") if "ZP_FLUXCAL" in names else pl.lit(None)
    columns["zp_fluxcal"] = zero_point.cast(pl.Float64, strict=False).fill_null(_DEFAULT_ZERO_POINT)
    for name, keys in _LIGHT_CURVE_KEYWORDS.items():
        if present_keys := [key for key in keys if key in names]:
            dtype = pl.List(pl.String if name == "band" else pl.Float64)
            columns[name] = pl.coalesce(present_keys).cast(dtype, strict=False)
    used_names = {name for column in columns.values() for name in column.meta.root_names()} - {"SNTYPE"}
    used_names |= {*columns, *_STRUCTURE_KEYWORDS}
    other_names = [name for name in table.columns if name not in used_names]
    return table.select(*(column.alias(name) for name, column in columns.items()), *map(table.get_column, other_names))
