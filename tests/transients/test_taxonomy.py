"""Class trees, and the parsing of spectroscopic types."""

import re

import pytest

from hostcast import HostcastError
from hostcast.transients.taxonomy import SUPERNOVAE, Taxonomy


@pytest.mark.parametrize(
    ("spelling", "node"),
    [
        ("SN Ia-91T-like", "Ia"),
        ("SN Iax[02cx-like]", "Ia"),
        ("SN Ic-BL", "Ibc"),
        ("SN Ib/c", "Ibc"),
        ("SN IIb", "II"),
        ("SN IIP", "II"),
        ("SLSN-II", "IIn"),
        ("SLSN-I", "SLSN"),
        ("core-collapse", "CC"),
        ("SN I", None),
        ("TDE", None),
        ("SN", None),
    ],
)
def test_find_node_parses_survey_spellings(spelling, node):
    assert SUPERNOVAE.find_node(spelling) == node


def test_find_node_falls_back_to_ancestor_in_custom_tree():
    tree = Taxonomy({"SN": ["SN I", "H-rich"], "SN I": ["Ia", "Ibc"]})
    assert [tree.find_node(name) for name in ("SN I", "SN IIn", "SN Ib", "SLSN-I")] == [
        "SN I",
        "H-rich",
        "Ibc",
        None,
    ]


@pytest.mark.parametrize(
    ("children", "message"),
    [
        ({"SN": ["Ia"], "CC": ["II"]}, "has the roots ['CC', 'SN']"),
        ({"SN": ["Ia", "CC"], "CC": ["Ia", "II"]}, "['Ia'] are repeated"),
        ({"SN": ["Ia"], "a": ["b"], "b": ["a"]}, "loop through 'b'"),
    ],
)
def test_invalid_tree_error_names_classes(children, message):
    with pytest.raises(HostcastError, match=re.escape(message)):
        Taxonomy(children)
