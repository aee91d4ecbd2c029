"""Morphologies as text and as codes, and the optional fields of ``Hosts``."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hostcast.galaxies.hosts import OPTIONAL_FIELDS, Hosts, Photometry
from hostcast.galaxies.morphology import format_morphology, parse_morphology
from hostcast.galaxies.structure import build_structure_columns

SPELLINGS = {
    "E": ["E", "e", " E3 ", "Elliptical", "elliptical galaxy", "cD", "dE", "E+0-1 pec", "E2?"],
    "S0": ["S0", "SO", "E-S0", "E/S0", "S0-a", "S0/a", "SB0", "SA0^-", "(R')SAB(s)0^+", "lenticular"],
    "spiral": [
        "spiral",
        "Spiral",
        "S",
        "Sa",
        "Sb",
        "SBbc",
        "SABc",
        "SAB(rs)cd",
        "(R)SA(s)b pec",
        "Sd",
        "barred spiral",
    ],
    "irregular": ["irregular", "Irr", "I", "Im", "IBm", "IAB", "dIrr", "Sm", "SB(s)m", "SABdm"],
}


@pytest.mark.parametrize("expected", SPELLINGS)
def test_each_spelling_gives_its_class(expected):
    codes, unrecognized_rows = parse_morphology(pl.Series(SPELLINGS[expected]))
    assert format_morphology(codes).to_list() == [expected] * len(codes)
    assert len(unrecognized_rows) == 0


def test_blank_cells_are_unknown_and_other_words_are_reported():
    codes, unrecognized_rows = parse_morphology(pl.Series([None, "", "-", "Unknown", "N/A", "-99", "merger", "3"]))
    assert np.isnan(codes).all()
    assert unrecognized_rows.tolist() == [6, 7]


@given(st.lists(st.sampled_from([0, 1, 2, 3, np.nan]), max_size=8))
def test_formatted_codes_parse_to_themselves(values):
    codes = np.array(values, np.float32)
    np.testing.assert_array_equal(parse_morphology(format_morphology(codes))[0], codes)


def test_omitted_fields_are_unknown_in_every_row():
    required = {name: column for name, column in vars(Hosts.create_unknown(3)).items() if name not in OPTIONAL_FIELDS}
    hosts = Hosts(**required).take(np.array([2, 0]))
    assert all(np.isnan(getattr(hosts, name)).tolist() == [True, True] for name in OPTIONAL_FIELDS)
    assert not Photometry.from_hosts(hosts).type_flags.any()


def test_morphology_alone_is_evidence_but_does_not_replace_the_catalog_search():
    hosts = Hosts.create_unknown(2).replace(morphology=np.array([0, np.nan], np.float32))
    assert hosts.is_measured().tolist() == [True, False]
    assert hosts.is_known().tolist() == [False, False]


def test_structure_columns_match_a_hand_calculation():
    psf = {band: pl.lit(mag) for band, mag in zip("gri", (19.0, 18.0, 17.5), strict=True)}
    kron = {band: pl.lit(mag) for band, mag in zip("gri", (16.5, 16.0, 15.7), strict=True)}
    concentration, color_gradient = pl.select(**build_structure_columns(psf, kron, pl.lit(20.0))).row(0)
    assert concentration == pytest.approx(2.85 - 1.9)
    assert color_gradient == pytest.approx(1.5 - 0.8)
