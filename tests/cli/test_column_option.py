"""``--column`` in the commands that classify on the way."""

import polars as pl
import pytest

import hostcast
from hostcast.inputs.labels import load_labeled_table

RENAMES = {"ra": "lon", "dec": "lat", "host_r": "rmag"}
OPTIONS = [word for role, name in RENAMES.items() for word in ("--column", f"{role}={name}")]


@pytest.mark.parametrize("arguments", [["plan", "--site", "palomar", "--date", "2027-01-05"], ["population"]])
def test_chosen_columns_give_the_answer_of_standard_ones(arguments, command, tmp_path):
    table = hostcast.shipped_labels().select("name", "redshift", *RENAMES).head(40)
    table.write_csv(tmp_path / "standard.csv")
    table.rename(RENAMES).write_csv(tmp_path / "own.csv")
    expected, actual = (
        pl.read_csv(command(*arguments, *source, "--survey", "ztf-bts")[1].encode()).select("^(p_ia|fraction)$")
        for source in (["standard.csv"], ["own.csv", *OPTIONS])
    )
    assert len(expected)
    assert actual.equals(expected)


def test_a_labeled_table_takes_the_chosen_columns_in_place_of_its_own():
    table = pl.DataFrame({"type": "galaxy", "kind": "Ia", "rmag": 17.0, "z": 0.1, "redshift": 9.0, "hostoffset": 2.0})
    columns = {"type": "kind", "host_r": "rmag", "redshift": "z", "offset_arcsec": ""}
    assert load_labeled_table(table, columns).to_dicts() == [{"type": "Ia", "host_r": 17.0, "redshift": 0.1}]
