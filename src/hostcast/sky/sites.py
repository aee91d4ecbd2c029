"""Observatories, by name or by coordinates."""

import re
from dataclasses import dataclass

from hostcast.errors import HostcastError

#: The space-separated names of each site, and its latitude, east longitude and height. From Astropy's site registry.
_OBSERVATORIES = frozendict(
    {
        "apache-point apo": (32.780, -105.820, 2798),
        "cerro-pachon gemini-south rubin soar": (-30.241, -70.737, 2750),
        "cerro-tololo ctio": (-30.165, -70.815, 2215),
        "haleakala": (20.716, -156.169, 3048),
        "kitt-peak kpno mdm": (31.963, -111.600, 2120),
        "la-palma gtc not wht": (28.758, -17.880, 2327),
        "la-silla ntt": (-29.257, -70.730, 2347),
        "las-campanas magellan": (-29.003, -70.702, 2282),
        "lick": (37.343, -121.637, 1290),
        "maunakea keck gemini-north subaru cfht": (19.828, -155.478, 4160),
        "mcdonald het": (30.672, -104.022, 2075),
        "mount-graham lbt": (32.702, -109.872, 2902),
        "mount-hopkins mmt flwo": (31.688, -110.885, 2608),
        "palomar": (33.356, -116.863, 1706),
        "paranal vlt": (-24.627, -70.405, 2669),
        "siding-spring sso aat": (-31.273, 149.061, 1149),
        "sutherland salt saao": (-32.376, 20.811, 1798),
        "xinglong": (40.393, 117.575, 950),
    }
)

#: A name, ``"LATITUDE,LONGITUDE,HEIGHT_M"``, or those numbers.
type SiteLike = str | tuple[float, float, float]


@dataclass(frozen=True)
class Site:
    """A location on the Earth.

    Attributes
    ----------
    name : str
    latitude_deg, longitude_deg : float
        Geodetic. The longitude is positive to the east, from -180 to 180.
    height_m : float
    """

    name: str
    latitude_deg: float
    longitude_deg: float
    height_m: float


def parse_site(site: SiteLike) -> Site:
    """Look up an observatory's name, or parse coordinates.

    Parameters
    ----------
    site : str or tuple of float
        A name is matched without case and punctuation. A longitude over 180 is wrapped.

    Returns
    -------
    Site

    Raises
    ------
    HostcastError
        If the name is unknown, or a coordinate is out of range.
    """
    text = site if isinstance(site, str) else ",".join(map(str, site))
    key = re.sub(r"[\W_]|observatory", "", text.lower())
    for names, coordinates in _OBSERVATORIES.items():
        if key in names.replace("-", "").split():
            return Site(text.strip(), *coordinates)
    try:
        latitude_deg, longitude_deg, height_m = map(float, text.replace("−", "-").split(","))
    except ValueError:
        known_names = ", ".join(sorted(" ".join(_OBSERVATORIES).split()))
        raise HostcastError(
            f"unknown site {text!r}: give LATITUDE,LONGITUDE,HEIGHT_M in degrees, east positive, "
            f"or one of {known_names}"
        ) from None
    if not (abs(latitude_deg) <= 90 and -180 <= longitude_deg <= 360 and -500 <= height_m <= 20_000):
        raise HostcastError(
            f"site {text!r} is out of range: give the latitude (-90 to 90), the east longitude (-180 to 360) and the "
            "height in metres (-500 to 20,000), in that order"
        )
    return Site(text.strip(), latitude_deg, longitude_deg - 360 * (longitude_deg > 180), height_m)
