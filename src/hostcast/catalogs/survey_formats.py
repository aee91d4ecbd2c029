"""Polars expressions that convert each survey's table to the galaxy schema.

The models are trained on total magnitudes in the Pan-STARRS filters, so every survey is converted to those.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import log

import polars as pl

from hostcast.galaxies.hosts import OPTICAL_BANDS
from hostcast.galaxies.structure import build_structure_columns
from hostcast.io.column_aliases import index_columns
from hostcast.io.column_parser import KRON_LOSS_MAG, KRON_RADII_PER_HALF_LIGHT
from hostcast.io.value_parsing import parse_booleans
from hostcast.sky.cosmology import PECULIAR_REDSHIFT
from hostcast.sky.magnitudes import MAG_PER_LN_FLUX, NANOJANSKY_ZERO_POINT

#: The half-light radius of a typical disc, as a fraction of its diameter at 25 mag per square arcsecond.
RADIUS_PER_DIAMETER = 0.25
_MIN_RADIUS_ARCSEC = 0.2
#: Fainter than this in r, most unresolved sources are galaxies.
_FAINTEST_STAR_MAG = 21.5
type ColumnExpressions = dict[str, pl.Expr]


class SurveyColumns:
    """Expressions for a table's columns, looked up by alias.

    An alias is a column name in lower case without punctuation. A missing column evaluates to null.

    Parameters
    ----------
    names : iterable of str
        The table's column names.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._name_by_alias = {alias: group[0] for alias, group in index_columns(names).items()}
        if self._name_by_alias.get("gmag") == "Gmag":  # Gaia's G is not g
            del self._name_by_alias["gmag"]

    def has_column(self, *aliases: str) -> bool:
        """Test whether the table has a column.

        Parameters
        ----------
        *aliases : str
            Alternative names of the column.

        Returns
        -------
        bool
            True if any alias matches.
        """
        return any(alias in self._name_by_alias for alias in aliases)

    def get_number(self, *aliases: str) -> pl.Expr:
        """Get the first finite value above −98, which excludes sentinels such as −99.

        Parameters
        ----------
        *aliases : str
            In order of preference.

        Returns
        -------
        polars.Expr
            Float64.
        """
        values = (column.cast(pl.Float64, strict=False) for column in self._get_columns(aliases))
        return pl.coalesce(*(pl.when(value.is_finite() & (value > -98)).then(value) for value in values), _NULL)

    def get_positive(self, *aliases: str) -> pl.Expr:
        """Get the result of ``get_number`` where it is positive, and null elsewhere.

        Parameters
        ----------
        *aliases : str
            In order of preference.

        Returns
        -------
        polars.Expr
            Float64.
        """
        return pl.when(self.get_number(*aliases) > 0).then(self.get_number(*aliases))

    def get_text(self, *aliases: str) -> pl.Expr:
        """Get the first non-null value as a string, without surrounding whitespace or a trailing ``.0``.

        Parameters
        ----------
        *aliases : str
            In order of preference.

        Returns
        -------
        polars.Expr
            String.
        """
        texts = (
            column.cast(pl.String).str.strip_chars().str.strip_suffix(".0") for column in self._get_columns(aliases)
        )
        return pl.coalesce(*texts, pl.lit(None, pl.String))

    def is_not_false(self, alias: str) -> pl.Expr:
        """Parse a Boolean column that defaults to true.

        Parameters
        ----------
        alias : str
            The column.

        Returns
        -------
        polars.Expr
            False only where the cell parses as false.
        """
        return parse_booleans(self.get_text(alias)).fill_null(True)

    def _get_columns(self, aliases: Iterable[str]) -> list[pl.Expr]:
        return [pl.col(self._name_by_alias[alias]) for alias in aliases if alias in self._name_by_alias]


_NULL = pl.lit(None, pl.Float64)


@dataclass(frozen=True)
class SurveyFormat:
    """How to recognize one survey's table and convert it to the galaxy schema.

    Attributes
    ----------
    name : str
        The survey's identifier.
    required_aliases : tuple of str
        Groups of space-separated aliases. A table matches if it has a column from every group.
    build_expressions : callable
        Returns the schema's columns before dereddening, and optionally the row filter ``keep`` and ``ebv``.
    limit_mag : float or None
        The r magnitude at which a deep survey is 50% complete. If None, the limit is estimated from the rows.
    all_sky : bool
        Whether the survey covers the entire sky.
    has_duplicates : bool
        Whether one object can have several rows.
    """

    name: str
    required_aliases: tuple[str, ...]
    build_expressions: Callable[[SurveyColumns], ColumnExpressions]
    limit_mag: float | None = None
    all_sky: bool = False
    has_duplicates: bool = False


def _convert_flux(band: str, flux: pl.Expr, flux_err: pl.Expr, zero_point: float) -> ColumnExpressions:
    """Convert a flux to the columns ``band`` and ``<band>_err``, which are null below a signal-to-noise of 1."""
    detected = pl.when((flux > 0) & ~(flux < flux_err).fill_null(False)).then(flux)
    return {band: zero_point - 2.5 * detected.log10(), f"{band}_err": MAG_PER_LN_FLUX * flux_err / detected}


#: DECam (south) and BASS or MzLS (north) minus Pan-STARRS magnitudes: the Legacy Surveys' cubics in g − i.
_SOUTH_COLOR_TERMS = frozendict(
    {
        "g": (0.00062, 0.03604, 0.01028, -0.00613),
        "r": (0.00495, -0.08435, 0.03222, -0.01140),
        "i": (0.00904, -0.04171, 0.00566, -0.00829),
        "z": (0.02583, -0.07690, 0.02824, -0.00898),
    }
)
_NORTH_COLOR_TERMS = _SOUTH_COLOR_TERMS | {
    "g": (0.00464, 0.08672, -0.00668, -0.00255),
    "r": (0.00110, -0.06875, 0.02480, -0.00855),
    "z": (0.03664, -0.11084, 0.04477, -0.01223),
}
#: From this release on, odd numbers are the north.
_FIRST_NORTH_RELEASE = 8001


def _convert_legacy_photometry(table: SurveyColumns) -> ColumnExpressions:
    columns: ColumnExpressions = {}
    for band in _SOUTH_COLOR_TERMS:
        flux = pl.coalesce(table.get_number(f"flux{band}"), 10 ** (0.4 * (22.5 - table.get_number(f"mag{band}"))))
        columns |= _convert_flux(band, flux, table.get_positive(f"fluxivar{band}") ** -0.5, 22.5)
    g_i = (0.75 * (columns["g"] - columns["z"])).fill_null(1).clip(0, 2.7)
    is_north = (table.get_number("release") >= _FIRST_NORTH_RELEASE) & (table.get_number("release") % 2 == 1)
    for band in _SOUTH_COLOR_TERMS:
        a, b, c, d = (
            pl.when(is_north).then(north).otherwise(south)
            for north, south in zip(_NORTH_COLOR_TERMS[band], _SOUTH_COLOR_TERMS[band], strict=True)
        )
        columns[band] -= a + g_i * (b + g_i * (c + g_i * d))
    return columns


def _convert_legacy(table: SurveyColumns) -> ColumnExpressions:
    morphology, photometry = table.get_text("type"), _convert_legacy_photometry(table)

    def get_shape_parameter(name: str) -> pl.Expr:
        """Get ``shape_<name>``. Up to DR8, the de Vaucouleurs and exponential profiles have separate columns."""
        dr8_value = (
            pl.when(morphology == "DEV")
            .then(table.get_number(f"shapedev{name}"))
            .otherwise(table.get_number(f"shapeexp{name}"))
        )
        return pl.coalesce(table.get_number(f"shape{name}"), dr8_value)

    ellipticity = (get_shape_parameter("e1") ** 2 + get_shape_parameter("e2") ** 2).sqrt()
    spectroscopic_redshift, photometric_redshift = (
        table.get_positive("zspec"),
        table.get_positive("zphotmedian", "zphotmean", "photoz"),
    )
    # The survey considers its photometric redshifts reliable for z-band magnitudes below 21.
    min_redshift_err = pl.when(photometry["z"] < 21).then(0.02).otherwise(0.12) * (1 + photometric_redshift)
    has_parallax = table.get_number("parallax").abs() * table.get_number("parallaxivar").sqrt() > 3
    return photometry | {
        "id": pl.coalesce(
            table.get_text("lsid"), pl.concat_str(map(table.get_text, ("release", "brickid", "objid")), separator="_")
        ),
        "ra": table.get_number("ra"),
        "dec": table.get_number("dec"),
        "keep": (morphology != "DUP") & table.is_not_false("brickprimary"),
        "ebv": table.get_number("ebv"),
        "is_star": (morphology == "PSF") & ((photometry["r"] < _FAINTEST_STAR_MAG) | has_parallax),
        "radius_arcsec": get_shape_parameter("r").clip(_MIN_RADIUS_ARCSEC),
        "axis_ratio": (1 - ellipticity) / (1 + ellipticity),
        "position_angle_deg": pl.arctan2(get_shape_parameter("e2"), get_shape_parameter("e1")).degrees() / 2,
        "redshift": pl.coalesce(spectroscopic_redshift, photometric_redshift),
        "redshift_err": pl.when(spectroscopic_redshift > 0)
        .then(PECULIAR_REDSHIFT)
        .otherwise(pl.max_horizontal(table.get_positive("zphotstd"), min_redshift_err)),
    }


def _convert_panstarrs(table: SurveyColumns) -> ColumnExpressions:
    """Convert Pan-STARRS. Galaxies are treated as circular, since the moments' sky orientation is undocumented."""
    kron = {band: table.get_positive(f"{band}kronmag", f"{band}meankronmag") for band in OPTICAL_BANDS}
    psf = {band: table.get_positive(f"{band}psfmag", f"{band}meanpsfmag") for band in OPTICAL_BANDS}
    mag, psf_minus_kron = (
        pl.coalesce(kron[band] for band in "irzg"),
        pl.coalesce(psf[band] - kron[band] for band in "irzg"),
    )
    # The threshold is higher at both ends: saturation makes bright stars appear extended, and noise faint ones.
    is_point_source = psf_minus_kron < pl.when(mag < 14.5).then(1.0).otherwise((0.05 + 0.08 * (mag - 18)).clip(0.05))
    return {
        "id": table.get_text("objid"),
        "ra": table.get_number("rastack", "ramean", "ra", "raj2000"),
        "dec": table.get_number("decstack", "decmean", "dec", "dej2000"),
        # A stack source that is detected in only one band is nearly always an artifact.
        "keep": table.is_not_false("primarydetection")
        & (
            pl.sum_horizontal(mags.is_not_null() for mags in kron.values())
            >= min(2, sum(table.has_column(f"{band}kronmag", f"{band}meankronmag") for band in kron))
        ),
        "is_star": is_point_source & (mag < _FAINTEST_STAR_MAG),
        "radius_arcsec": table.get_positive("rkronrad", "ikronrad", "gkronrad") / KRON_RADII_PER_HALF_LIGHT,
        **{band: mags - KRON_LOSS_MAG for band, mags in kron.items()},
        **{f"{band}_err": table.get_positive(f"{band}kronmagerr", f"{band}meankronmagerr") for band in kron},
        **build_structure_columns(psf, kron, table.get_positive("rkronrad")),
    }


_RUBIN_ARCSEC_PER_PIXEL = 0.2


def _convert_rubin(table: SurveyColumns) -> ColumnExpressions:
    """Convert a Rubin object table, in whose tract pixels x increases westward and y northward.

    The Sérsic fit takes precedence over the moments, since it is corrected for seeing.
    """
    columns: ColumnExpressions = {}
    for band in OPTICAL_BANDS:
        columns |= _convert_flux(
            band,
            table.get_number(f"{band}cmodelflux"),
            table.get_positive(f"{band}cmodelfluxerr"),
            NANOJANSKY_ZERO_POINT,
        )
    # Rubin's schema states that the Sérsic radii are too small by this factor.
    x, y = (2 * log(2) * table.get_positive(f"sersicreff{axis}") for axis in "xy")
    xx, yy, xy = (
        pl.coalesce(fitted, 2 * log(2) * table.get_number(f"shape{name}"))
        for name, fitted in (("xx", x * x), ("yy", y * y), ("xy", x * y * table.get_number("sersicrho")))
    )
    mean, half_difference = (xx + yy) / 2, (((xx - yy) / 2) ** 2 + xy**2).sqrt()
    return columns | {
        "id": table.get_text("objectid"),
        "ra": table.get_number("coordra"),
        "dec": table.get_number("coorddec"),
        "keep": table.is_not_false("detectisprimary"),
        "ebv": table.get_number("ebv"),
        "is_star": (table.get_number("refextendedness") == 0) & (columns["r"] < 24),
        "radius_arcsec": _RUBIN_ARCSEC_PER_PIXEL * (mean + half_difference).sqrt(),
        "axis_ratio": ((mean - half_difference) / (mean + half_difference)).sqrt(),
        "position_angle_deg": pl.arctan2(2 * xy, xx - yy).degrees() / 2 + 90,
    }


def compute_mass_mag(log_mass: pl.Expr, distance_mpc: pl.Expr) -> pl.Expr:
    """Express a stellar mass as an apparent magnitude, which is independent of the assumed distance.

    Parameters
    ----------
    log_mass : polars.Expr
        log10 of the stellar mass in solar masses.
    distance_mpc : polars.Expr
        The distance that was assumed for ``log_mass``.

    Returns
    -------
    polars.Expr
        ``-2.5 * (log_mass - 10) + 5 * log10(distance_mpc) + 5``.
    """
    return -2.5 * (log_mass - 10) + 5 * distance_mpc.log10() + 5


_GLADE_NAME_BY_INDEX = frozendict(
    {
        0: "GLADE+",
        7: "Type",
        8: "RAJ2000",
        9: "DEJ2000",
        10: "Bmag",
        27: "zhelio",
        31: "e_zhelio",
        32: "dL",
        34: "f_dL",
        35: "M*",
        37: "f_M*",
    }
)
#: Names for the 40 columns of GLADE+.txt, which has no header.
GLADE_COLUMN_NAMES = [_GLADE_NAME_BY_INDEX.get(index, f"column {index}") for index in range(40)]


def _convert_glade(table: SurveyColumns) -> ColumnExpressions:
    distance_flag, distance_mpc = table.get_number("fdl"), table.get_positive("dl", "dist")
    redshift = table.get_positive("zhelio", "zbest")
    return {
        "id": "GLADE+" + table.get_text("glade"),
        "ra": table.get_number("raj2000", "ra"),
        "dec": table.get_number("dej2000", "dec"),
        "keep": table.get_text("type").fill_null("G") == "G",
        "ebv": pl.lit(0.0),  # GLADE+ publishes B dereddened
        "B": table.get_number("bmag"),
        "is_passive": 1 - table.get_number("fm"),
        "B_err": pl.lit(0.3),
        "mass_mag": compute_mass_mag(table.get_positive("m").log10() + 10, distance_mpc),
        "radius_arcsec": RADIUS_PER_DIAMETER * 6 * 10 ** table.get_number("logd25hyp"),
        "axis_ratio": 10 ** -table.get_number("logr25hyp"),
        "position_angle_deg": table.get_number("pahyp"),
        "redshift": redshift,
        "redshift_err": pl.when(distance_flag == 1)
        .then(pl.max_horizontal(table.get_positive("ezhelio"), 0.015 * (1 + redshift)))
        .otherwise(PECULIAR_REDSHIFT),
        "distance_mpc": pl.when(distance_flag == 2).then(distance_mpc),
    }


#: The first and last byte, counted from 1, of the columns that are read from REGALADE's text file, which has no header.
REGALADE_BYTES = frozendict(
    Name=(1, 31),
    RAJ2000=(33, 42),
    DEJ2000=(44, 53),
    Dist=(55, 66),
    z=(68, 79),
    e_Dist=(107, 118),
    e_DistInput=(133, 144),
    R1=(165, 177),
    R2=(179, 191),
    PA=(193, 204),
    gmag=(215, 222),
    rmag=(224, 231),
    imag=(233, 240),
    zmag=(242, 249),
    fRel=(312, 312),
    Refzin=(314, 315),
)
REGALADE_LINE_LENGTH = 348
_REGALADE_SPECTROSCOPIC_REFERENCES, _REGALADE_PLACEHOLDER_ARCSEC = [3.0, 4.0, 7.0], 3.0


def _convert_regalade(table: SurveyColumns) -> ColumnExpressions:
    """Convert REGALADE, whose ellipses enclose most of the light.

    ``e_Dist`` is the scatter between its parent catalogs, and is used only if the table has no other error column.
    """
    distance_mpc, redshift = table.get_positive("d", "dist"), table.get_positive("z")
    major, minor = table.get_positive("r1"), table.get_positive("r2")
    has_size = (major != _REGALADE_PLACEHOLDER_ARCSEC) | (minor != _REGALADE_PLACEHOLDER_ARCSEC)
    distance_err = (
        table.get_number("edistinput") if table.has_column("edistinput") else table.get_number("derr", "edist")
    )
    redshift_err = redshift * (distance_err / distance_mpc).fill_null(0.2)
    reference = table.get_number("refzin")
    return {
        "id": table.get_text("name", "id"),
        "ra": table.get_number("galra", "raj2000", "ra"),
        "dec": table.get_number("galdec", "dej2000", "dec"),
        "keep": table.get_number("frel").fill_null(0) != 1,
        **{band: table.get_positive(f"{band}mag") for band in "griz"},
        "radius_arcsec": pl.when(has_size).then(2 * RADIUS_PER_DIAMETER * major),
        "axis_ratio": pl.when(has_size).then(minor / major),
        "position_angle_deg": pl.when(has_size).then(table.get_number("pa")),
        "redshift": redshift,
        "redshift_err": pl.when(reference.is_in(_REGALADE_SPECTROSCOPIC_REFERENCES))
        .then(PECULIAR_REDSHIFT)
        .otherwise(redshift_err.clip(PECULIAR_REDSHIFT)),
        "distance_mpc": pl.when(redshift.is_null()).then(distance_mpc),
    }


def _convert_siena(table: SurveyColumns) -> ColumnExpressions:
    return {
        "id": table.get_text("galaxy", "sgaid"),
        "ra": table.get_number("ramoment", "ra"),
        "dec": table.get_number("decmoment", "dec"),
        "B": table.get_positive("magleda"),
        "B_err": pl.lit(0.3),
        # The isophote at 26 mag is wider than that at 25.
        "radius_arcsec": 0.6 * RADIUS_PER_DIAMETER * 60 * table.get_positive("d26"),
        "axis_ratio": table.get_positive("ba"),
        "position_angle_deg": table.get_number("pa"),
        "redshift": table.get_positive("zleda"),
        "redshift_err": pl.lit(PECULIAR_REDSHIFT),
    }


LEGACY = SurveyFormat("legacy", ("shaper shapeexpr", "shapee1 shapeexpe1", "type"), _convert_legacy, limit_mag=23.5)
PANSTARRS = SurveyFormat(
    "panstarrs",
    ("objid", "rkronmag ikronmag rmeankronmag imeankronmag", "rastack ramean rpsfmag ipsfmag"),
    _convert_panstarrs,
    limit_mag=22.5,
    has_duplicates=True,
)
_SURVEY_FORMATS = (
    LEGACY,
    PANSTARRS,
    SurveyFormat("rubin", ("coordra", "rcmodelflux icmodelflux"), _convert_rubin, limit_mag=25.0),
    SurveyFormat("glade", ("fdl", "bmag"), _convert_glade, all_sky=True),
    SurveyFormat("regalade", ("r1", "r2", "pa"), _convert_regalade, all_sky=True),
    SurveyFormat("sga", ("d26", "ba", "pa"), _convert_siena),
)


def detect_survey_format(names: Iterable[str]) -> SurveyFormat | None:
    """Identify a survey from its column names.

    Parameters
    ----------
    names : iterable of str
        The table's column names.

    Returns
    -------
    SurveyFormat or None
        None for a table in no known survey's format.
    """
    table = SurveyColumns(names)
    return next(
        (
            survey
            for survey in _SURVEY_FORMATS
            if all(table.has_column(*aliases.split()) for aliases in survey.required_aliases)
        ),
        None,
    )
