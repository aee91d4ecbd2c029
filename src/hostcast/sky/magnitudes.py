"""Constants of the AB magnitude system."""

from math import log

#: The change in magnitude per unit change in ln(flux).
MAG_PER_LN_FLUX = 2.5 / log(10)
#: The lowest and highest value that is accepted as the apparent magnitude of a transient or a host.
VALID_MAG_RANGE = (3.0, 35.0)
#: The AB magnitude of 1 nJy, the unit of Rubin's fluxes.
NANOJANSKY_ZERO_POINT = 31.4
