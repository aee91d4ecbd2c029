"""``plan``, and the magnitudes that it predicts."""

import socket
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from astropy.table import Table
from polars.testing import assert_frame_equal

import hostcast
from hostcast.followup.brightness import predict_mag
from hostcast.followup.planning import PLAN_COLUMNS
from hostcast.io.table_adapters import wrap_table

EXAMPLES = Path(__file__).parents[2] / "examples"
#: The Moon is full on this night, at RA 120° and Dec +21°.
SITE, DATE, MIDNIGHT_MJD = "palomar", "2027-01-21", 61427 + 116.863 / 360
NIGHT = ("--site", SITE, "--date", DATE)
RESULTS = pl.DataFrame(
    [
        ("old", 150.0, 60.0, 0.99, 1.0, 30.0, 17.0),
        ("young", 160.0, 60.0, 0.6, 0.5, 2.0, 17.0),
        ("faint", 170.0, 60.0, 0.9, 1.0, 10.0, 22.0),
        ("undated", 180.0, 60.0, 0.5, 1.0, None, None),
        ("southern", 150.0, -60.0, 0.9, 1.0, 1.0, 17.0),
        ("lunar", 121.0, 22.0, 0.9, 1.0, 1.0, 17.0),
        ("future", 150.0, 50.0, 0.9, 1.0, -3.0, 17.0),
        ("unclassified", 150.0, 50.0, None, None, 1.0, 17.0),
        ("no position", None, None, 0.9, 1.0, 1.0, 17.0),
    ],
    ["name", "ra", "dec", "p_cc", "p_sn", "days", "discovery_mag"],
    orient="row",
).select(pl.exclude("days"), best_class=pl.lit("II"), discovery_mjd=MIDNIGHT_MJD - pl.col("days"))


def test_priority_and_removed_counts_match_a_hand_calculation(monkeypatch):
    monkeypatch.setattr(socket, "socket", None)
    result = hostcast.plan(RESULTS, SITE, DATE, of_class="CC")
    assert result.table["name"].to_list() == ["faint", "young", "undated", "old"]
    assert result.table["priority"].to_list() == pytest.approx([0.9 / 2, 0.3 / 1.0016, 0.5 / 17, 0.99 / 82])
    assert result.rows.tolist() == [2, 1, 3, 0]
    assert list(result.removed_counts.values()) == [1] * 5
    limited = hostcast.plan(RESULTS, SITE, DATE, of_class="CC", max_age_days=15, max_mag=20, vetted=True)
    assert limited.table.select("name", "priority").rows() == [("young", pytest.approx(0.6 / 1.0016))]
    assert str(limited).endswith(
        "1 within 20° of the Moon; 1 without a light curve or a discovery date; 1 older than 15 days; "
        "1 fainter than magnitude 20."
    )


def test_a_briefly_observable_target_loses_priority():
    row = hostcast.plan(RESULTS[:1].with_columns(dec=-26.3), SITE, DATE, min_moon_separation=0).table.row(0, named=True)
    assert 0 < row["observable_hours"] < 1
    assert row["priority"] == pytest.approx(row["observable_hours"] / 82)


def test_polar_summer_gives_an_empty_plan(command, tmp_path):
    RESULTS.write_csv("in.csv")
    for output in ("out.csv", "out.html", "out.starlist"):
        code, _, stderr = command("plan", "in.csv", "--site", "78.2,15.6,0", "--date", "2027-06-21", "-o", output)
        assert code == 0
        assert "the Sun never gets 12° below the horizon.\nPlanned 0 of 9" in stderr
    assert set(PLAN_COLUMNS) < set(pl.read_csv("out.csv").columns)


def test_table_types_and_user_columns_are_kept():
    table = RESULTS.with_columns(priority=pl.lit("high"))
    planned = hostcast.plan(table.to_pandas().set_axis(list("abcdefghi")), SITE, DATE, of_class="CC", top=2).table
    assert isinstance(planned, pd.DataFrame)
    assert planned["priority_input"].to_dict() == {"c": "high", "b": "high"}
    assert hostcast.plan(Table.from_pandas(table.to_pandas()), SITE, DATE, of_class="CC").table["name"][0] == "faint"
    first = hostcast.plan(table, SITE, DATE, of_class="CC").table
    assert_frame_equal(hostcast.plan(first, SITE, DATE, of_class="CC").table, first)


def test_command_equals_python_across_batches(command, monkeypatch):
    rng = np.random.default_rng(0)
    columns = {
        "ra": rng.uniform(0, 360, 70_000),
        "dec": rng.uniform(-90, 90, 70_000),
        "p_ia": rng.random(70_000, np.float32),
    }
    (table := pl.DataFrame(columns)).write_parquet("in.parquet")
    stderr = command("plan", "in.parquet", *NIGHT, "--class", "Ia", "--top", 50, "-o", "out.parquet")[2]
    expected = hostcast.plan(table, SITE, DATE, of_class="Ia", top=50)
    assert_frame_equal(pl.read_parquet("out.parquet"), expected.table)
    assert stderr.strip() == str(expected)


def test_classifying_first_uses_no_later_point(command, monkeypatch):
    targets, curves = EXAMPLES / "simulated_targets.csv", EXAMPLES / "simulated_curves.csv"
    night, options = ("--site", "paranal", "--date", "2026-12-20"), ("--survey", "ztf", "--light-curves", curves)
    end_mjd = 61395.5 + 70.405 / 360
    command("classify", targets, *options, "--as-of", end_mjd, "-o", "classes.csv")
    assert command("plan", targets, *night, *options, "-o", "direct.parquet")[0] == 0
    assert command("plan", "classes.csv", *night, "-o", "indirect.parquet")[0] == 0
    direct, indirect = (pl.read_parquet(f"{name}.parquet").drop("message", "flags") for name in ("direct", "indirect"))
    assert_frame_equal(direct, indirect)
    assert direct["lc_latest_mjd"].max() < end_mjd < pl.read_csv(curves)["mjd"].max()
    in_python = hostcast.plan(pl.read_csv(targets), "paranal", "2026-12-20", survey="ztf", light_curves=curves).table
    assert in_python["priority"].to_list() == pytest.approx(direct["priority"].to_list())
    assert "again without them" in command("plan", "classes.csv", *night, "--survey", "des")[0]

    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    header = command("plan", "classes.csv", *night)[1].splitlines()[0]
    assert all(label in header for label in ("priority", "age", "mag", "UTC", "airmass", "hours", "Moon"))


def test_misaligned_rows_are_removed_and_counted(command, tmp_path):
    (tmp_path / "in.csv").write_text("name,ra,dec,p_ia,p_sn,best_class\na,150,60,0.5,1,Ia\nb,150,60,1,1,1,Ia\n")
    for arguments in (["plan", "in.csv", *NIGHT], ["select", "in.csv"]):
        _, stdout, stderr = command(*arguments, "--class", "Ia")
        assert pl.read_csv(stdout.encode())["name"].to_list() == ["a"]
        assert "Removed: 1 misaligned" in stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"date": "01/05/2027"}, "write it as 2027-01-05"),
        ({"date": "2027-02-30"}, "date='2027-02-30'"),
        ({"max_airmass": 0.5}, "max_airmass=0.5"),
        ({"max_mag": float("nan")}, "max_mag=nan"),
        ({"max_age_days": -1}, "max_age_days=-1"),
        ({"min_moon_separation": 200}, "from 0 to 180"),
        ({"top": 0}, "top=0"),
        ({"of_class": "TDE"}, "classify it again"),
        ({"vetted": True}, "needs a supernova class"),
    ],
)
def test_invalid_options_are_refused(options, message):
    with pytest.raises(hostcast.HostcastError, match=message):
        hostcast.plan(RESULTS, SITE, **options)


def test_predicted_magnitudes_rise_and_then_fade():
    row = {"p_ia": 0.9, "lc_first_detection_mjd": 61400.0, "lc_latest_mjd": 61403.0, "lc_latest_mag": 18.0}
    lead_days = np.array([0, 3, 12, 60, 400, -5])
    table = pl.DataFrame([row | {"lc_slope_mag_per_day": -0.2}] * len(lead_days))
    now, rising, peak, fading, faded, past = predict_mag(wrap_table(table), 61403.0 + lead_days)
    assert now == 18
    assert 16 < peak < rising < 17.8
    assert peak + 1.5 < fading < peak + 3.5
    assert faded > fading + 4
    assert np.isnan(past)
    assert predict_mag(wrap_table(table.with_columns(p_agn=0.75, p_star=0.25)), 61500.0).tolist() == [18] * 6
