"""The tables that surveys and brokers export, each recognized by a signature of column names."""

from collections.abc import Container, Mapping
from dataclasses import dataclass

from hostcast.errors import HostcastError


@dataclass(frozen=True, kw_only=True, eq=False)
class TableFormat:
    """The declaration of one format. Column names are normalized, and separated by spaces.

    Attributes
    ----------
    name : str
        The value of ``--format``.
    signatures : tuple of str
        A table matches if it has every column of one signature. ``a|b`` accepts either.
    columns : mapping of str to str
        The columns of each role, in order of precedence. Other roles are resolved by their usual aliases.
    ignored : str
        Columns whose names suggest a role that they do not have.
    has_aliases : bool
        Whether a transient's roles are resolved by alias, as well as by their standard names.
    is_photometry : bool
        Whether a row is one observation.
    survey : str or None
        The survey of the rows that name none.
    zero_point : float or None
        The AB magnitude of a flux of 1, if no column or unit states it.
    bands : mapping of str to str
        The standard name of each band that has another meaning elsewhere.
    has_blank_flux_limits : bool
        Whether a row with an error and no flux is an upper limit.
    has_repeated_exposures : bool
        Whether each visit is several exposures, among which outliers are rejected.
    """

    name: str
    signatures: tuple[str, ...] = ()
    columns: Mapping[str, str] = frozendict()
    ignored: str = ""
    has_aliases: bool = True
    is_photometry: bool = False
    survey: str | None = None
    zero_point: float | None = None
    bands: Mapping[str, str] = frozendict()
    has_blank_flux_limits: bool = False
    has_repeated_exposures: bool = False

    def matches(self, aliases: Container[str]) -> bool:
        """Test whether a table whose normalized column names are ``aliases`` has one of the signatures."""
        return any(
            all(any(alias in aliases for alias in group.split("|")) for group in signature.split())
            for signature in self.signatures
        )


#: One row per transient, and one row per observation, in no declared format.
PLAIN_TABLE, PLAIN_LIGHT_CURVE = TableFormat(name="table"), TableFormat(name="light-curve", is_photometry=True)
_ZTF_CONTEXT = frozendict(
    ps1_star_score="sgscore1",
    ps1_offset_arcsec="distpsnr1",
    gaia_offset_arcsec="neargaia",
    parallax="plx",
    parallax_err="eplx",
    **{f"ps1_{band}": f"s{band}mag1" for band in "griz"},
)
_ZTF_POINTS = frozendict(mjd="mjd jd", band="fid", mag="magpsf", mag_err="sigmapsf", limit_mag="diffmaglim")
_RUBIN_POINTS = frozendict(
    name="diaobjectid objectid",
    mjd="midpointmjdtai expmidptmjd midpointtai",
    # In a forced-source table, psfFlux is measured on the direct image, and includes the host.
    flux="psfdiffflux psfflux psflux",
    is_bad="psfdifffluxflag psffluxflag",
)

#: The first format that matches is used.
FORMATS = (
    TableFormat(name="snana", signatures=("zpfluxcal survey",), has_aliases=False),
    TableFormat(
        name="ztf-forced",
        signatures=("forcediffimflux forcediffimfluxunc zpdiff",),
        columns={
            "mjd": "jd",
            "flux": "forcediffimflux",
            "zp": "zpdiff",
            "error_code": "procstatus",
            "reference_id": "rfid field",
        },
        is_photometry=True,
        survey="ztf",
    ),
    TableFormat(
        name="atlas-forced",
        signatures=("ujy dujy f",),
        columns={"band": "f", "flux": "ujy", "mag": "m", "error_code": "err", "limit_mag": "mag5sig"},
        ignored="y",
        is_photometry=True,
        survey="atlas",
        has_repeated_exposures=True,
    ),
    TableFormat(
        name="fink-ztf",
        signatures=("ijd imagpsf",),
        columns=_ZTF_POINTS | _ZTF_CONTEXT | {"status": "dtag"},
        is_photometry=True,
        survey="ztf",
    ),
    TableFormat(
        name="fink-rubin",
        signatures=("rmidpointmjdtai rpsfflux",),
        columns=_RUBIN_POINTS,
        ignored="x y",
        is_photometry=True,
        survey="rubin",
    ),
    TableFormat(
        name="rubin",
        signatures=("midpointmjdtai|expmidptmjd|midpointtai psfflux|psfdiffflux|psflux",),
        columns=_RUBIN_POINTS,
        ignored="x y",
        is_photometry=True,
        survey="rubin",
    ),
    TableFormat(
        name="lasair-photometry",
        signatures=("unforcedmag unforcedmagstatus",),
        columns={"mag": "unforcedmag", "status": "unforcedmagstatus", "flux": "forcedujy"},
        is_photometry=True,
        survey="ztf",
    ),
    TableFormat(
        name="ztf-alert-fields",
        signatures=("sgscore1 distpsnr1",),
        columns=_ZTF_POINTS | _ZTF_CONTEXT | {"alert_id": "candid"},
        survey="ztf",
    ),
    TableFormat(
        name="alerce", signatures=("mjd fid magpsf sigmapsf",), columns=_ZTF_POINTS, is_photometry=True, survey="ztf"
    ),
    TableFormat(
        name="skyportal",
        signatures=("mjd filter limitingmag instrumentname|instrumentid", "mjd filter flux fluxerr zp magsys"),
        columns={"name": "objid", "limit_mag": "limitingmag"},
        ignored="id",
        is_photometry=True,
        zero_point=23.9,
        has_blank_flux_limits=True,
    ),
    TableFormat(
        name="plasticc",
        signatures=("objectid mjd passband flux fluxerr detected|detectedbool",),
        ignored="detected",
        is_photometry=True,
        survey="rubin",
        zero_point=27.5,
        bands=dict(zip("012345", "ugrizy", strict=True)),
    ),
    TableFormat(
        name="tns-search",
        signatures=("objtype discoverymagflux|hostredshift|discinternalname",),
        columns={"tns_type": "objtype"},
        ignored="id",
    ),
    TableFormat(name="tns", signatures=("nameprefix",), columns={"tns_prefix": "nameprefix", "tns_type": "type"}),
    TableFormat(
        name="bts",
        signatures=("peakt peakfilt peakmag",),
        columns={"name": "ztfid"},
        ignored="hostabs hostcol",
        survey="ztf-bts",
    ),
    TableFormat(name="rubin-objects", signatures=("diaobjectid",), ignored="x y", survey="rubin"),
    TableFormat(
        name="lasair-query",
        signatures=("objectid ramean decmean gmag|rmag|jdmax|jdmin|ncand|ncandgp",),
        columns={"first_detection_mjd": "jdmin"},
        ignored="gmag rmag",
        survey="ztf",
    ),
    PLAIN_TABLE,
    PLAIN_LIGHT_CURVE,
)


def get_format(name: str) -> TableFormat:
    """Look up a format.

    Parameters
    ----------
    name : str
        Its ``TableFormat.name``, in any letter case.

    Returns
    -------
    TableFormat

    Raises
    ------
    HostcastError
        If no format has that name.
    """
    formats = {table_format.name: table_format for table_format in FORMATS}
    if name.lower() not in formats:
        raise HostcastError(
            f"unknown format {name!r}: give one of {', '.join(formats)}. File types are recognized by their content"
        )
    return formats[name.lower()]
