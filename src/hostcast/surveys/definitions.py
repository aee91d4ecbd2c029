"""The surveys that hostcast knows by name."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Survey:
    """A survey, or a spectroscopic sample of one.

    Attributes
    ----------
    depth : float
        The peak r magnitude at which the sample is about half complete.
    filters : tuple of str
        Its filter curves, each named ``SYSTEM-BAND``.
    cadence : str
        The library of real epochs and noise that the simulator observes it with.
    """

    depth: float
    filters: tuple[str, ...]
    cadence: str


_ZTF = ("ztf-g", "ztf-r", "sdss-i")  # ZTF's i is close to that of SDSS
_PANSTARRS, _SDSS, _DES, _RUBIN = (
    tuple(f"{system}-{band}" for band in bands)
    for system, bands in (("ps1", "griz"), ("sdss", "ugriz"), ("des", "griz"), ("lsst", "ugrizy"))
)
SURVEYS = frozendict(
    {
        "ztf-bts": Survey(18.6, _ZTF, "ztf"),
        "atlas": Survey(18.8, ("atlas-c", "atlas-o"), "atlas"),
        "ztf": Survey(19.7, _ZTF, "ztf"),
        "yse": Survey(20.5, _PANSTARRS, "yse"),
        "sdss-spec": Survey(21.0, _SDSS, "sdss"),
        "sdss": Survey(22.0, _SDSS, "sdss"),
        "des-spec": Survey(22.5, _DES, "des"),
        "ps1-mds": Survey(23.0, _PANSTARRS, "snls"),
        "rubin-wfd": Survey(23.3, _RUBIN, "rubin-wfd"),
        "rubin": Survey(23.3, _RUBIN, "rubin-wfd"),
        "des": Survey(23.7, _DES, "des"),
        "rubin-ddf": Survey(25.0, _RUBIN, "rubin-ddf"),
    }
)
#: The other spellings of each survey, in lower case without punctuation. Pan-STARRS' wide survey is as deep as YSE,
#: which uses its telescopes, and SNLS is about as deep as DES.
SURVEY_ALIASES = frozendict(
    {
        "ztf-bts": "bts brighttransientsurvey ztfbrighttransientsurvey",
        "ztf": "zwickytransientfacility ztfmsip ztf1 ztf2 ztfi ztfii",
        "yse": "youngsupernovaexperiment ysedr1 panstarrs panstarrs1 panstarrs2 ps1 ps2 psst",
        "sdss": "sdss2 sdssii sdsssn sloan",
        "ps1-mds": "ps1md panstarrsmds panstarrs1mds mds ps1mediumdeep",
        "rubin-wfd": "lsstwfd wfd",
        "rubin": "lsst rubinlsst lsstrubin vro rubinobservatory verarubin veracrubinobservatory",
        "des": "dessn des3yr des5yr dessn3yr dessn5yr darkenergysurvey snls",
        "rubin-ddf": "lsstddf ddf",
    }
)
#: The form of the names that each survey gives its transients.
NAME_PATTERNS = frozendict(
    {
        "ztf": r"^ZTF ?\d\d[a-z]{7}$",
        "atlas": r"^ATLAS ?\d\d[a-z]+$",
        "des": r"^DES ?\d\d[CESX]\d[a-z]+$",
        "rubin": r"^(LSST-[\w-]*)?\d{18}$",
        "ps1-mds": r"^PSc\d{6}$",
        "yse": r"^PS\d\d[a-z]+$",
    }
)
