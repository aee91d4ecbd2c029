"""The roles that a column can have in each kind of table, and the names under which each role is recognized.

Aliases are separated by spaces, in order of precedence, and spelled as by ``normalize_column_name``.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from hostcast.galaxies.hosts import OPTICAL_BANDS


@dataclass(frozen=True)
class Role:
    """The names of one quantity.

    Attributes
    ----------
    aliases : str
        Names that can mean nothing else.
    error_aliases : str or None
        If not None, the quantity has an error, in the role ``<role>_err``. Names such as ``<alias>_err`` and
        ``e_<alias>`` are paired with it by rule, so this lists only irregular ones.
    ambiguous_aliases : str
        Names that may describe the transient as well as its host.
    """

    aliases: str
    error_aliases: str | None = None
    ambiguous_aliases: str = ""


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The roles of one kind of table.

    Attributes
    ----------
    roles : mapping of str to Role
    relevant_pattern : str
        Matches the normalized name of a column that is reported if it has no role.
    option : str or None
        The command-line option that assigns a role.
    """

    roles: Mapping[str, Role]
    relevant_pattern: str
    option: str | None


#: The roles that hold a redshift, in order of precedence.
REDSHIFT_ROLES = ("redshift", "redshift_spec", "host_redshift", "redshift_cmb", "cz", "redshift_phot")
RA_HOURS_ALIASES = ("rahours", "rah", "rahr", "rahrs", "rahour", "rahourangle")
_RA = (
    "ra radeg raj2000 ra2000 raicrs radegrees rightascension alpha alphaj2000 ramean meanra rastack coordra rahms "
    f"rasex rastr radecimal raj2000deg rarad {' '.join(RA_HOURS_ALIASES)}"
)
_DEC = (
    "dec decdeg dej2000 decj2000 declj2000 dec2000 de2000 deicrs decicrs dedeg decdegrees declination decl de delta "
    "deltaj2000 decmean meandec decstack coorddec decdms decsex decstr decdecimal decj2000deg decrad ded decd"
)
_NAME = (
    "name objname objectname iauname tnsname snname transientname targetname sourcename eventname ztfid ztfname "
    "objectid diaobjectid iauid tnsid snid oid object transient target supernova event"
)
#: In a light curve these may identify a point, or be a signal-to-noise ratio.
WEAK_NAME_ALIASES = "sn objid id sourceid cid"
_SEXAGESIMAL_ROLES = frozendict(
    ra_minutes=Role("ram ramin"),
    ra_seconds=Role("ras rasec"),
    dec_sign=Role("decsign"),
    dec_minutes=Role("dem decm decmin"),
    dec_seconds=Role("des decs decsec"),
)
_REDSHIFT_ROLES = frozendict(
    redshift=Role(
        "redshift zhelio zhel redshifthelio heliocentricredshift redshiftfinal zbest bestz snredshift zsn snz "
        "redshiftz z",
        "",
    ),
    redshift_spec=Role("redshiftspec zspec specz zsp specredshift spectroscopicredshift", ""),
    host_redshift=Role(
        "hostredshift redshifthost zhost hostspecz hostzspec hostgalspecz zgal galz zgalaxy galaxyredshift", ""
    ),
    redshift_cmb=Role("redshiftcmb zcmb zhd", ""),
    cz=Role("cz czkms czhelio czhel vhelio vhel hrv recessionvelocity", ""),
    redshift_phot=Role(
        "redshiftphot zphot photoz photz zph zphoto zphotmedian zphotmean photometricredshift photoredshift "
        "redshiftphoto hostphotoz hostzphot hostgalphotoz",
        "zphotstd",
    ),
    redshift_type=Role("redshifttype ztype redshiftkind zkind zsource zorigin redshiftorigin"),
)
_REDSHIFT_PATTERN = r"redshift|photo?z|specz|^z(spec|phot|hel|cmb|host|gal|err|best|\d|$)|^(vel|velocity)$"


def _list_band_aliases(band: str, patterns: str) -> str:
    return patterns.replace("*", band).replace("zhost ", "")  # z_host is a redshift


_KRON_MAGS = "*kronmag *meankronmag *kronmag3pi"
_PLAIN_MAGS = "*mag mag* *magnitude *"
_HOST_MAGS = (
    "host* host*mag hostmag* hostmagnitude* hostgalmag* *host *maghost mag*host *hostmag gal*mag galaxy*mag "
    f"host*kronmag {_KRON_MAGS}"
)
_GALAXY_MAGS = f"{_KRON_MAGS} {_PLAIN_MAGS} magauto* *magauto cmodelmag* *cmodelmag modelmag* petromag* *petro"

TRANSIENTS = Vocabulary(
    frozendict(
        name=Role(f"{_NAME} {WEAK_NAME_ALIASES}"),
        ra=Role(f"snra rasn transientra {_RA}"),
        dec=Role(f"sndec decsn transientdec {_DEC}"),
        **_SEXAGESIMAL_ROLES,
        coordinates=Role("coordinates coords radec position"),
        equinox=Role("equinox"),
        **_REDSHIFT_ROLES,
        discovery_mag=Role("discoverymag discoverymagflux discoverymagnitude discmag magdisc"),
        host_ra=Role("hostra rahost hostgalra hostradeg galra ragal galaxyra"),
        host_dec=Role("hostdec dechost hostdecl hostgaldec hostdecdeg galdec decgal galaxydec"),
        **{
            f"host_{band}": Role(_list_band_aliases(band, _HOST_MAGS), "", _list_band_aliases(band, _PLAIN_MAGS))
            for band in OPTICAL_BANDS
        },
        offset_arcsec=Role(
            "offsetarcsec hostoffset hostoffsetarcsec hostseparation hostsep hostgalsnsep",
            ambiguous_aliases="offset separation angularsep separationarcsec sep",
        ),
        host_radius_arcsec=Role("hostradiusarcsec hostradius", ambiguous_aliases="radiusarcsec rkronrad ikronrad"),
        host_limit_mag=Role("hostlimitmag"),
        host_morphology=Role("hostmorphology hostmorph hosthubbletype"),
        host_concentration=Role("hostconcentration"),
        host_color_gradient=Role("hostcolorgradient hostcolourgradient"),
        host_name=Role("hostname"),
        survey=Role(
            "survey sourcegroup surveyname discoverysurvey discsurvey discoverydatasource discoverydatasources"
        ),
        depth=Role("depth"),
        not_supernova=Role("notsupernova"),
        counterpart=Role("counterpart"),
        alert_id=Role("alertid"),
        first_detection_mjd=Role("firstdetectionmjd jdstarthist firstdiasourcemjdtai"),
        neighbor_offset_arcsec=Role("neighboroffsetarcsec"),
        **{f"neighbor_{band}": Role(f"neighbor{band}") for band in OPTICAL_BANDS},
        # Only a declared format has these roles.
        **dict.fromkeys(("tns_prefix", "tns_type", "ps1_star_score", "ps1_offset_arcsec"), Role("")),
        **dict.fromkeys(("gaia_offset_arcsec", "parallax", "parallax_err"), Role("")),
        **{f"ps1_{band}": Role("") for band in "griz"},
    ),
    rf"{_REDSHIFT_PATTERN}|^(host|gal)|host$|kron|survey|^(ra|dec|decl)(\d|deg|rad|j\d)|^(err|error|sigma|unc)$"
    r"|^(mag|magnitude|offset.*|sep(aration)?(arc.*|kpc))$",
    "--column",
)

GALAXIES = Vocabulary(
    frozendict(
        id=Role("id name objid objectid lsid galaxyid galaxy coaddobjectid objname sourceid pgc"),
        ra=Role(f"{_RA} galra"),
        dec=Role(f"{_DEC} galdec"),
        **_SEXAGESIMAL_ROLES,
        **_REDSHIFT_ROLES,
        **{band: Role(_list_band_aliases(band, _GALAXY_MAGS), "") for band in OPTICAL_BANDS},
        B=Role("bmag magb bt btmag"),
        radius_arcsec=Role("radiusarcsec radius halflightradius reff shaper r50 petror50r rkronrad"),
        axis_ratio=Role("axisratio ba"),
        position_angle_deg=Role("positionangledeg positionangle pa padeg"),
        distance_mpc=Role("distancempc distmpc"),
        morphology=Role("hostmorphology morphology morph hubbletype hubble"),
        is_star=Role("isstar"),
    ),
    rf"{_REDSHIFT_PATTERN}|^(mag|flux)[a-z]*[grizy]$|^[grizy][a-z]*(mag|flux)$|^(mag|dist|distance)$|radius",
    None,
)

#: The columns that only ``train`` and ``evaluate`` read.
LABELS = Vocabulary(
    frozendict(
        type=Role("type trueclass objtype objecttype objectclass spectype specclass sntype class classification"),
        peak_mag=Role("peakmag"),
    ),
    r"(?!)",
    None,
)

PHOTOMETRY = Vocabulary(
    frozendict(
        name=Role(f"{_NAME} {WEAK_NAME_ALIASES}"),
        mjd=Role(
            "mjd antmjd midpointmjdtai midpointtai expmidptmjd jd hjd bjd obsmjd mjdobs obsjd jdobs juliandate "
            "modifiedjuliandate observationmjd mjdmid mjdutc timemjd time obsdate dateobs "
            "obstime datetime date utc utdate epoch t"
        ),
        band=Role("band filter flt passband antpassband bandpass filtername filtercode filt filterid fid f"),
        wavelength_nm=Role("wavelengthnm"),
        mag=Role("mag magpsf antmag magnitude psfmag abmag magab appmag apparentmag m", "sigmapsf"),
        flux=Role(
            "fluxcal psfdiffflux psfflux psflux fluxnjy njy ujy fluxujy forcedujy fluxmjy fluxjy flux diffflux "
            "forcediffimflux",
            "",
        ),
        zp=Role("zpfluxcal zp zeropoint zpt zeropt zpdiff magzpsci magzp"),
        mag_system=Role("magsystem magsys zpsys system photsys"),
        is_limit=Role(
            "upperlimit islimit isupperlimit limit ul isul uplim upperlim ulim nondet nondetection isnondetection "
            "undetected limitflag limflag lmag upper upperlimitflag ulflag censored"
        ),
        limit_mag=Role(
            "diffmaglim limitingmag limitingmagnitude limitmag limmag maglim maglimit mag5sig limit upperlimit"
        ),
        detected=Role("detected isdetection isdetected detection det"),
        status=Role("status tag type obstype flag note notes comment"),
        is_positive=Role("ispositive isdiffpos"),
        is_negative=Role("isnegative negative"),
        error_code=Role("errorcode procstatus"),
        is_bad=Role("isbad bad ignore"),
        reference_id=Role(""),
    ),
    r"mag|flux|jy$|err|unc$|sigma|lim|det|upper|^zp|zero|flag|qual|^snr$|filter|band",
    "--light-curve-column",
)
