"""Identify a photometric band by any survey's name for it."""

import re

from hostcast.lightcurves.points import WAVELENGTHS_NM

#: The numbers are ZTF's filter ids, and a trailing p or s marks a Sloan filter.
_BAND_ALIASES = frozendict(
    {"1": "g", "2": "r", "3": "i", "cyan": "c", "orange": "o", "zs": "z", "Rc": "R", "Ic": "I"}
    | {f"{band}p": band for band in "ugriz"}
    | {f"z{band}": band for band in "gri"}
)
_INSTRUMENT = re.compile(
    r"(?i)ztf|zwicky|p48|p60|sedm|lsst|rubin|sdss|sloan|ps1md|ps[12]|panstarrs|p[12]|decam|des|atlas|hsc|yse|bessell?"
    r"|johnson|cousins|standard|band|filter|prime|lco(gt)?|sinistro|ptf|csp|cfa[34][ks12]?|kait\d?|snls|megacam(psf)?"
    r"|swope|keplercam|4shooter2?|skymapper|asassn|swift|uvot|goto"
)
#: AB less Vega magnitudes, from Blanton & Roweis (2007). Those of c, o and w are interpolated in wavelength.
_VEGA_OFFSETS_MAG = frozendict(
    U=0.79, R=0.21, I=0.45, u=0.91, b=-0.09, g=-0.08, c=0.02, v=0.02, w=0.13, r=0.16, o=0.25, i=0.37, z=0.54, y=0.63
)


def find_band_letter(name: str) -> str | None:
    """Reduce a band's name to one letter.

    Parameters
    ----------
    name : str
        Such as ``ZTF_g``, ``p48r``, ``gp``, ``r'`` or SNANA's ``PS1-g/a``, in which the last letter is only a key.

    Returns
    -------
    str or None
        In the case that ``name`` has it, or None if the band is not in ``WAVELENGTHS_NM``.
    """
    name = re.sub(r"[\W_]", "", re.sub(r"(?<=-\w)/\w\s*$|\.0$", "", name))
    letter = _INSTRUMENT.sub("", name) or name
    letter = _BAND_ALIASES.get(letter) or _BAND_ALIASES.get(letter.lower(), letter)
    return letter if letter.lower() in WAVELENGTHS_NM else None


def get_wavelength_nm(letter: str | None) -> float | None:
    """Get the nominal wavelength of a ``letter`` from ``find_band_letter``."""
    return WAVELENGTHS_NM[letter.lower()] if letter else None


def get_vega_offset_mag(letter: str | None) -> float:
    """Get the AB magnitude of Vega in the band of a ``letter`` from ``find_band_letter``, or 0 if it is None."""
    return _VEGA_OFFSETS_MAG.get(letter, _VEGA_OFFSETS_MAG[letter.lower()]) if letter else 0.0
