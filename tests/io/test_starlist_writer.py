"""The Keck starlist."""

import numpy as np
import polars as pl
import pytest
from astropy.coordinates import SkyCoord

from hostcast import HostcastError
from hostcast.io.starlist_writer import write_starlist


def write_lines(table, path):
    write_starlist([pl.DataFrame(table)], path)
    return path.read_text().splitlines()


def test_positions_read_back_through_astropy(tmp_path):
    rng = np.random.default_rng(0)
    ra = np.r_[rng.uniform(0, 360, 300), 359.9999999, 14.9999999, 0, 180, 180]
    dec = np.r_[rng.uniform(-90, 90, 300), -0.5, 10.9999999, -1e-4, 90, -90]
    lines = write_lines({"ra": ra, "dec": dec}, tmp_path / "a.starlist")
    parsed = SkyCoord([" ".join(line[16:].split()[:6]) for line in lines], unit=("hourangle", "deg"))
    assert parsed.separation(SkyCoord(ra, dec, unit="deg")).arcsec.max() < 0.01
    assert lines[300:302] == [
        "target301       00 00 00.000 -00 30 00.00 2000.0",
        "target302       01 00 00.000 +11 00 00.00 2000.0",
    ]


def test_names_fit_their_columns_and_stay_distinct(tmp_path):
    names = ["SN 2023ixf", "SN 2023ixf", "170587106692825120", "270587106692825120", "#1\nα Cen\t", " ", None]
    lines = write_lines({"name": names, "ra": 15.0, "dec": 1.0, "predicted_mag": 18.256}, tmp_path / "a.starlist")
    assert len({line[:15] for line in lines}) == len(lines) == len(names)
    assert all(line[15:].startswith(" 01 00 00.000 +01 00 00.00 2000.0 # ") and line[0] not in "# " for line in lines)
    assert lines[2].startswith("587106692825120 ")
    assert lines[2].endswith("# name=170587106692825120 predicted_mag=18.26")


def test_a_row_without_a_position_is_refused(tmp_path):
    with pytest.raises(HostcastError, match="b has none"):
        write_lines({"name": ["a", "b"], "ra": [1.0, None], "dec": [1.0, None]}, tmp_path / "a.starlist")
    assert not list(tmp_path.iterdir())
