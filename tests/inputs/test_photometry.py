"""Fluxes and upper limits from each form of photometry, against hand calculations."""

from collections import Counter

import numpy as np
import polars as pl
import pytest

from hostcast.inputs.photometry import read_photometry, tabulate_points

# At the zero point of 27.5, magnitude 20 is a flux of 1000, and its limit is stored as 0 ± 400.
DETECTION, LIMIT = (1000, 92.1), (0, 400)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"mag": 20.0, "mag_err": 0.1}, DETECTION),
        ({"magpsf": 20.0, "sigmapsf": 0.1, "isdiffpos": "f"}, (-1000, 92.1)),
        ({"mag": 20.0, "mag_err": None}, LIMIT),
        ({"mag": 20.0, "mag_err": 99.0}, LIMIT),
        ({"mag": 20.0, "mag_err": 0.1, "upper_limit": "True"}, LIMIT),
        ({"mag": 20.0, "mag_err": 0.1, "detected": 0}, LIMIT),
        ({"magpsf": None, "sigmapsf": None, "diffmaglim": 20.0}, LIMIT),
        ({"magpsf": 20.0, "sigmapsf": 0.1, "diffmaglim": 21.0}, DETECTION),
        ({"flux": -10.0, "flux_err": 20.0, "zp": 25.0}, (-100, 200)),
        ({"psfFlux": 36_308.0, "psfFluxErr": 3344.0}, DETECTION),
        ({"uJy": -36.308, "duJy": 3.344, "m": -20.0, "dm": 0.1}, (-1000, 92.1)),
        ({"flux": 100.0, "flux_err": None, "zp": 25.0, "upper_limit": True}, LIMIT),
        ({"flux": 1.0, "flux_err": 10.0, "zp": 25.0, "upper_limit": True}, (10, 100)),
        ({"forcediffimflux": 100.0, "forcediffimfluxunc": 9.21, "zpdiff": 25.0, "procstatus": "0"}, DETECTION),
    ],
)
def test_row_gives_expected_flux(columns, expected):
    points = read_photometry(pl.DataFrame([{"mjd": 60_000.0, "band": "r"} | columns]), Counter())
    assert (points.flux.item(), points.flux_err.item()) == pytest.approx(expected, rel=1e-3)
    reread = read_photometry(tabulate_points(points), Counter())
    assert np.r_[reread.flux, reread.flux_err] == pytest.approx(np.r_[points.flux, points.flux_err])


@pytest.mark.parametrize(
    "columns",
    [
        {"flux": -99_999.0, "flux_err": 10.0, "zp": 25.0},
        {"flux": 100.0, "flux_err": -9.0, "zp": 25.0},
        {"flux": 100.0, "flux_err": 10.0, "zp": 25.0, "procstatus": "56"},
        {"flux": 100.0, "flux_err": 10.0, "zp": 25.0, "procstatus": "56,57"},
        {"mag": 99.0, "mag_err": 99.0},
    ],
)
def test_row_without_a_measurement_is_dropped(columns):
    assert len(read_photometry(pl.DataFrame([{"mjd": 60_000.0, "band": "r"} | columns]), Counter())) == 0
