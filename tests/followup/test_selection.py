"""``select``."""

import polars as pl
import pytest

import hostcast

RESULTS = pl.DataFrame(
    {
        "name": list("abcde"),
        "p_ia": [0.7, 1.0, None, 0.9, 0.4],
        "best_class": "Ia",
        "log_mass": [9.0, None, 9.0, 11.0, 10.0],
        "model_version": "any",
    }
)


def test_select_matches_a_hand_calculation():
    selection = hostcast.select(RESULTS, "Ia", purity=0.85)
    assert selection.table["name"].to_list() == ["b", "d", "a"]
    expected = (2.6 / 3, 2.6 / 3, 0.3**0.5 / 3)
    assert (selection.purity, selection.completeness, selection.purity_err) == pytest.approx(expected)
    assert hostcast.select(RESULTS.to_pandas(), "ia", top=2, log_mass=(None, 10.5)).table.index.tolist() == [0, 4]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"purity": 0.95, "log_mass": (8, 12)}, "purity=0.95 is unattainable"),
        ({"purity": 90}, "0 to 1.*purity=90"),
        ({"min_probability": -1}, "min_probability=-1"),
        ({"top": 0}, "top=0"),
        ({"log_mass": (11, 9)}, "log_mass from 11 to 9"),
        ({"log_sfr": (0, 1)}, "no column log_sfr"),
    ],
)
def test_select_rejects_invalid_options(options, message):
    with pytest.raises(hostcast.HostcastError, match=message):
        hostcast.select(RESULTS, "Ia", **options)


def test_select_multiplies_by_p_sn_unless_vetted():
    table = {"p_ia": [0.95, 0.9], "p_sn": [0.5, 1.0]}
    assert hostcast.select(table, "Ia", top=1).rows.tolist() == [1]
    assert hostcast.select(table, "Ia", top=1, vetted=True).rows.tolist() == [0]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_select_command_reaches_the_requested_purity_on_held_out_rows(command, split, suffix):
    split.test.write_parquet("in.parquet")
    results = f"results.{suffix}"
    command("classify", "in.parquet", "-o", results, "--model", split.model_path, "--survey", "ztf-bts", "--dereddened")
    _, stdout, stderr = command("select", results, "--class", "Ia", "--purity", "0.9", "--vetted")
    is_ia = pl.read_csv(stdout.encode())["true_class"] == "Ia"
    assert "Expected purity 90.0%" in stderr
    assert is_ia.mean() == pytest.approx(0.9, abs=0.025)
    expected_completeness = float(stderr.split("completeness ")[1].split("%")[0]) / 100
    assert is_ia.sum() / len(split.test.filter(true_class="Ia")) == pytest.approx(expected_completeness, abs=0.025)

    assert command("select", results, "--class", "SLSN", "--top", 20, "--redshift", "0.1:", "-o", "top.parquet")[0] == 0
    top = pl.read_parquet("top.parquet")
    assert len(top) == 20
    assert top["redshift_used"].min() >= 0.1
    assert (top["p_slsn"] * top["p_sn"]).is_sorted(descending=True)
    assert "classify this table first" in command("select", "in.parquet", "--class", "Ia")[0]


def test_types_are_not_multiplied_by_p_sn():
    table = {"p_ia": [0.9, 0.5], "p_sn": [0.1, 0.6], "p_tde": [0.8, 0.3], "p_star": [0.1, 0.1], "best_class": "Ia"}
    assert hostcast.select(table, "TDE", min_probability=0.5).purity == pytest.approx(0.8)
    assert hostcast.select(table, "SN", top=1).purity == pytest.approx(0.6)
    assert hostcast.select(table, "star").purity == pytest.approx(0.1)


def test_select_cuts_on_age_magnitude_and_declination(command, tmp_path):
    (tmp_path / "in.csv").write_text(
        "name,ra,dec,p_ia,best_class,Discovery Date (UT),Discovery Mag/Flux\n"
        "kept,10,-0.5,0.5,Ia,2027-01-04 10:00:00,17\n"
        "northern,10,50,0.9,Ia,2027-01-04 10:00:00,17\n"
        "old,10,0,0.9,Ia,2026-12-01 10:00:00,17\n"
        "faint,10,0,0.9,Ia,2027-01-05 10:00:00,21\n"
        "later,10,0,0.9,Ia,2027-01-06 10:00:00,17\n"
    )
    cuts = ("--dec", ":30", "--max-age-days", 7, "--max-mag", 19, "--date", "2027-01-05")
    stderr = command("select", "in.csv", "--class", "Ia", *cuts, "-o", "out.starlist")[2]
    assert (tmp_path / "out.starlist").read_text().startswith("kept            00 40 00.000 -00 30 00.00 2000.0")
    assert (
        "1 by the cut on dec; 1 first seen after that date; 1 older than 7 days; 1 fainter than magnitude 19" in stderr
    )
    assert "omit date" in command("select", "in.csv", "--class", "Ia", "--date", "2027-01-05")[0]
