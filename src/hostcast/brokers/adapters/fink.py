"""The cross-matches that Fink adds to ZTF's and Rubin's alerts. Each is within 1″ or 1.5″.

TNS types are not read: they are the target labels, and would leak into the prediction.
"""

import re

from hostcast.brokers.adapters.base import Adapter, Alert, Values, build_paths, get_first_value
from hostcast.inputs.alert_fields import MIN_PARALLAX_SIGMAS

#: The paths of each quantity, in ZTF's alerts and in Rubin's.
_NUMBER_PATHS = frozendict(
    parallax=("Plx", "xm.gaiadr3_Plx"),
    parallax_err=("e_Plx", "xm.gaiadr3_e_Plx"),
    is_variable=("gaiaVarFlag", "xm.gaiadr3_VarFlag"),
)
_TEXT_PATHS = frozendict(
    gaia_name=("DR3Name", "xm.gaiadr3_DR3Name"),
    simbad=("cdsxmatch", "xm.simbad_otype"),
    vsx=("vsx", "xm.vsx_Type"),
    gcvs=("gcvs", "xm.gcvs_type"),
)
_LEGACY_PATHS = build_paths("xm", "legacydr8_zphot legacydr8_e_zphot legacydr8_fqual legacydr8_pstar")
_FIRST_DETECTION_PATH = "misc.firstDiaSourceMjdTaiFink"
_MIN_STAR_PROBABILITY = 0.5

#: Fink's placeholder values for no match and for a failed query.
_MISSING_TEXT = re.compile(r"(?i)|nan|none|null|unknown|-+|fail.*")
_SIMBAD_AGN = re.compile(r"AGN|QSO|Blazar|BLLac|Seyfert(_?[12])?")
#: Most of SIMBAD's stellar labels have an asterisk, as do those of supernovae and clusters. Novae and supergiants
#: are excluded, since SIMBAD lists many in other galaxies, where they may be the transient or its progenitor.
_SIMBAD_STAR = re.compile(
    r"(?!SN|Cl\*|Cluster|As\*|Assoc|St\*|No\*|.*SG|WR|WolfRayet|Massiv).*\*.*"
    r"|Star|EclBin|EllipVar|(Xray|HighMassX|LowMassX)Bin|[HL]MXB|XB|Mira|Cepheid|(Classical|Type2|delta)Cep|RRLyr(ae)?"
    r"|HotSubdwarf|WhiteDwarf|BlueStraggler|Pulsar|YSO|BYDra|RSCVn|gammaDor|AMHer|DQHer|DwarfNova|Nova-like"
)
#: The types of VSX and GCVS that are active nuclei, and the others that do not imply a star of our Galaxy.
_VARIABLE_AGN = re.compile(r"AGN|QSO|BLLAC|GAL")
_VARIABLE_NON_STAR = re.compile(r"(SL)?SN.*|N[ABCR]?|TRANSIENT|GRB|TDE|SDOR|V838MON|NON-CV")


def _read_columns(alert: Alert) -> Values:
    values = alert.values
    redshift, redshift_err, quality_flag, star_probability = (values.get(path, 0) for path in _LEGACY_PATHS)
    is_point_source = star_probability > _MIN_STAR_PROBABILITY
    columns: Values = {"counterparts": _find_counterparts(values) + ["point_source"] * is_point_source}
    if quality_flag == 1 and not is_point_source and redshift > 0 and redshift_err > 0:
        columns |= {"redshift": redshift, "redshift_err": redshift_err}
    if "diaObject.firstDiaSourceMjdTai" not in values:
        columns["first_detection_mjd"] = values.get(_FIRST_DETECTION_PATH)
    return columns


def _find_counterparts(values: Values) -> list[str]:
    """List the words of ``COUNTERPARTS`` that Gaia, SIMBAD, VSX and GCVS support."""
    parallax, parallax_err, is_variable = (get_first_value(values, *paths) or 0 for paths in _NUMBER_PATHS.values())
    gaia_name, simbad_type, vsx_type, gcvs_type = (
        str(get_first_value(values, *paths)).strip() for paths in _TEXT_PATHS.values()
    )
    simbad_type = simbad_type.removesuffix("_Candidate").removeprefix("Candidate_")
    is_counterpart = {
        "parallax": parallax >= MIN_PARALLAX_SIGMAS * parallax_err > 0,
        "star": _SIMBAD_STAR.fullmatch(simbad_type),
        "agn": _SIMBAD_AGN.fullmatch(simbad_type),
        "variable": is_variable == 1,
        "gaia": gaia_name.startswith("Gaia"),
    }
    words = [word for word, is_match in is_counterpart.items() if is_match]
    return words + _classify_variable_type(vsx_type) + _classify_variable_type(gcvs_type)


def _classify_variable_type(text: str) -> list[str]:
    """Map a VSX or GCVS type, such as ``UG|QSO:``, to the one word on which all its alternatives agree, if any."""
    if _MISSING_TEXT.fullmatch(text):
        return []
    words = {
        "agn" if _VARIABLE_AGN.fullmatch(name) else "" if _VARIABLE_NON_STAR.fullmatch(name) else "star"
        for name in (alternative.strip(": ") for alternative in text.upper().split("|"))
    }
    return list(words - {""}) if len(words) == 1 else []


FINK = Adapter(
    number_fields=(
        *(path for paths in _NUMBER_PATHS.values() for path in paths),
        *_LEGACY_PATHS,
        _FIRST_DETECTION_PATH,
    ),
    text_fields=tuple(path for paths in _TEXT_PATHS.values() for path in paths),
    read_columns=_read_columns,
)
