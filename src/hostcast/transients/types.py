"""The types of transient that are not supernovae, as one record each."""

from dataclasses import dataclass, field

import numpy as np

from hostcast.numerics.arrays import Array
from hostcast.sky.cosmology import compute_distance_modulus
from hostcast.transients.rates import compute_evolving_volume, compute_luminosity_function

#: The prior fraction of supernovae: in a table of vetted transients, and in raw alerts that pass the vetoes.
DEFAULT_SN_FRACTIONS = (0.95, 0.1)


@dataclass(frozen=True, kw_only=True)
class TransientType:
    """What is assumed of one type. A model file stores it.

    Attributes
    ----------
    name : str
        The value of ``best_type``.
    shares : tuple of float
        Its fraction of the transients that are not supernovae: in a table, and in raw alerts.
    counterpart_ratios : tuple of float
        For each of ``COUNTERPARTS``, how much more often it has that counterpart than a supernova does.
    rates, abs_mags, abs_mag_widths : tuple of float
        Its luminosity function per volume, a Gaussian mixture in the absolute r of the variable light. Empty for a
        type without a redshift.
    evolution : tuple of float
        See ``compute_evolving_volume``.
    spectral_index : float
        Its color, as the slope of ln f_ν in ln ν.
    """

    name: str = field(metadata={"key": "name"})
    shares: tuple[float, ...] = field(metadata={"key": "shares"})
    counterpart_ratios: tuple[float, ...] = field(metadata={"key": "counterpart_ratios"})
    rates: tuple[float, ...] = field(default=(), metadata={"key": "rates"})
    abs_mags: tuple[float, ...] = field(default=(), metadata={"key": "abs_mags"})
    abs_mag_widths: tuple[float, ...] = field(default=(), metadata={"key": "abs_mag_widths"})
    evolution: tuple[float, ...] = field(default=(0, 10, 10, 9), metadata={"key": "evolution"})
    spectral_index: float = field(default=0.0, metadata={"key": "spectral_index"})

    def compute_counts(self, mag: Array, redshift: Array) -> Array:
        """Compute relative counts per apparent magnitude and per ln z, with shape (len(mag), len(redshift))."""
        k_correction = -2.5 * (1 + self.spectral_index) * np.log10(1 + redshift)
        abs_mag = mag[:, None] - compute_distance_modulus(redshift) - k_correction
        density = compute_luminosity_function(abs_mag, self.rates, self.abs_mags, self.abs_mag_widths)
        return density * compute_evolving_volume(self.evolution, redshift)


#: The fractions in a table follow ZTF's classified transients. The two components of AGN are Seyfert nuclei and
#: quasars; those of novae are classical novae, and the eruptions and mergers of massive stars.
OTHER_TYPES = (
    TransientType(
        name="TDE",
        shares=(0.06, 0.001),
        counterpart_ratios=(1, 1, 3, 3, 1.5, 8),
        rates=(1,),
        abs_mags=(-16.8,),
        abs_mag_widths=(1.3,),
        evolution=(-1, 10, 10, 9),
        spectral_index=0.5,
    ),
    TransientType(
        name="AGN",
        shares=(0.28, 0.25),
        counterpart_ratios=(3, 10, 300, 600, 25, 15),
        rates=(1, 1e-4),
        abs_mags=(-16, -21),
        abs_mag_widths=(1.4, 1.7),
        evolution=(4.5, 10, 3.6, 9),
        spectral_index=-0.3,
    ),
    TransientType(name="star", shares=(0.64, 0.7486), counterpart_ratios=(3e4, 2e3, 3, 500, 30, 15)),
    TransientType(
        name="nova",
        shares=(0.02, 0.0004),
        counterpart_ratios=(1, 30, 1, 3, 2, 2),
        rates=(1000, 1),
        abs_mags=(-6.8, -11.2),
        abs_mag_widths=(0.9, 1.2),
    ),
)
#: The types in the order of every array of types, and the values of ``best_type``.
TYPES = ("SN", *(record.name for record in OTHER_TYPES))
TDE, AGN, STAR, NOVA = range(1, len(TYPES))
