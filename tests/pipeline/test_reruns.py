"""An output that is classified again gives the same answers, or names what it lacks."""

import io
import json

import polars as pl
import pytest
from factories import get_probabilities, make_galaxy, make_position
from format_writers import Transient
from polars.testing import assert_frame_equal

import hostcast

TRANSIENT = Transient(ra=308.7, dec=60.2, redshift=0.03, peak_mag=17.0)
ROW = TRANSIENT.row | {"host_g": 16.5, "rmag": 15.9}


def classify_again(command, *arguments):
    code, out, _ = command("classify", *arguments)
    assert code == 0, code
    return pl.read_csv(io.StringIO(out))


@pytest.mark.parametrize("suffix", ["csv", "fits"])
@pytest.mark.parametrize(
    "options",
    [
        ["--dereddened", "--prior", "balanced", "--sn-fraction", "0.3", "--column", "host_r=rmag", "--survey", "ztf"],
        ["--model", "whxe"],
    ],
)
def test_options_are_restored(command, tmp_path, suffix, options):
    pl.DataFrame([ROW]).write_csv(tmp_path / "in.csv")
    command("classify", "in.csv", *options, "-o", f"out.{suffix}")
    assert_frame_equal(classify_again(command, f"out.{suffix}"), classify_again(command, "in.csv", *options))


def test_given_option_beats_the_recorded_one_even_if_it_is_the_default(command, tmp_path):
    table = pl.DataFrame([ROW])
    first = hostcast.classify(table, prior={"Ia": 0.1})
    assert_frame_equal(hostcast.classify(first), first)
    assert hostcast.Classifier().explain(first).result["p_ia"] == first["p_ia"][0]
    assert_frame_equal(hostcast.classify(first, prior="survey"), hostcast.classify(table))
    first.write_csv(tmp_path / "out.csv")
    assert classify_again(command, "out.csv", "--prior", "survey")["p_ia"][0] > 2 * first["p_ia"][0]


def test_inferred_host_columns_are_restored():
    first = hostcast.classify(pl.DataFrame([{"g": 17.6, "r": 17.0, "i": 16.7, "z": 16.5, "redshift": 0.05}]))
    assert first["evidence"][0] == "host+redshift"
    assert_frame_equal(hostcast.classify(first), first)


def test_missing_catalog_is_named():
    catalog = pl.DataFrame([make_galaxy("host", 1, 0, 17.0, 2.0)])
    first = hostcast.classify(pl.DataFrame([make_position()]), catalog=catalog)
    with pytest.raises(hostcast.HostcastError, match="classified with --catalog table"):
        hostcast.classify(first)
    assert_frame_equal(hostcast.classify(first, catalog=catalog), first)
    assert hostcast.classify(first, catalog="nearby")["host_status"][0] == "not_in_catalog"


def test_recorded_online_option_sends_no_request():
    output = hostcast.classify(pl.DataFrame([ROW])).with_columns(run_options=pl.lit('{"catalog": "nearby+online"}'))
    with pytest.raises(hostcast.HostcastError, match="classified with --online"):
        hostcast.classify(output)


def test_missing_light_curves_are_named_and_as_of_is_restored():
    table, points = pl.DataFrame([ROW]), TRANSIENT.points
    with pytest.raises(hostcast.HostcastError, match="--light-curves"):
        hostcast.classify(hostcast.classify(table, light_curves=points))
    first = hostcast.classify(table, light_curves=points, as_of=60_995)
    assert_frame_equal(hostcast.classify(first, light_curves=points), first)


def test_light_curve_that_was_the_input_stays_in_the_output(command, tmp_path):
    TRANSIENT.points.write_csv(tmp_path / "curve.csv")
    command("classify", "curve.csv", "-o", "out.csv")
    assert get_probabilities(classify_again(command, "out.csv")) == pytest.approx(
        get_probabilities(pl.read_csv("out.csv")), abs=1e-6
    )


def test_rows_of_different_runs_are_refused():
    outputs = [hostcast.classify(pl.DataFrame([ROW]), prior=prior) for prior in ("balanced", "survey")]
    with pytest.raises(hostcast.HostcastError, match="different options"):
        hostcast.classify(pl.concat(outputs, how="diagonal"))


def test_options_in_the_header_of_an_older_output_are_restored(command, tmp_path):
    first = hostcast.classify(pl.DataFrame([ROW]), prior="balanced", dereddened=True)
    settings = {"model": "default-0", "catalog": "nearby-0123abcd", "prior": "balanced", "dereddened": True}
    first.drop("run_options").write_parquet(tmp_path / "out.parquet", metadata={"hostcast": json.dumps(settings)})
    assert get_probabilities(classify_again(command, "out.parquet")) == pytest.approx(get_probabilities(first))
