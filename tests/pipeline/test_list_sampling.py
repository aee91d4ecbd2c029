"""The depth of a list through each interface, on simulated lists."""

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from simulated_lists import simulate_list

import hostcast

COMPARED_COLUMNS = ["p_ia", "p_sn", "depth_used"]


@pytest.fixture(scope="module")
def mixed_list():
    rng = np.random.default_rng(0)
    return pl.concat([simulate_list(18.6, 900, rng), simulate_list(22.0, 600, rng)]).select("redshift")


def assert_same_answers(actual, expected):
    assert_frame_equal(
        actual.select(COMPARED_COLUMNS), expected.select(COMPARED_COLUMNS), check_dtypes=False, abs_tol=1e-5
    )


def test_every_interface_fits_the_same_depths(mixed_list, command, tmp_path):
    expected = hostcast.classify(mixed_list)
    assert expected["depth_used"][:900].median() < 19.5 < 21 < expected["depth_used"][900:].median()
    mixed_list.write_parquet(tmp_path / "list.parquet", row_group_size=200)
    _, stdout, stderr = command("classify", "list.parquet")
    assert_same_answers(pl.read_csv(stdout.encode()), expected)
    assert "A fit to 1,000 rows gives depths mostly from" in stderr
    lazy_result = hostcast.classify(dd.from_pandas(mixed_list.to_pandas(), npartitions=4))
    assert_same_answers(pl.from_pandas(lazy_result.compute(scheduler="sync")), expected)
    assert_same_answers(hostcast.classify(mixed_list, workers=1), expected)


@pytest.mark.parametrize("options", [{}, {"survey": "unknown"}])
@pytest.mark.parametrize("rows", [slice(0, 300), slice(700, 1100), slice(0, 3)])
def test_an_output_gives_the_same_answers_again(mixed_list, rows, options):
    first = hostcast.classify(mixed_list[rows], **options)
    assert_same_answers(hostcast.classify(pl.read_csv(first.write_csv().encode())), first)


def test_a_lazy_output_keeps_its_options_and_is_fitted_again(mixed_list):
    first = hostcast.classify(mixed_list[700:1100], prior="balanced")
    second = hostcast.classify(dd.from_pandas(first.to_pandas(), npartitions=2)).compute(scheduler="sync")
    assert_same_answers(pl.from_pandas(second), first)


def test_an_unknown_survey_keeps_each_row_independent(mixed_list):
    together = hostcast.classify(mixed_list, survey="Unknown")
    assert together["depth_used"].is_null().all()
    assert_same_answers(together[-1], hostcast.classify(mixed_list[-1]))


def test_a_name_gives_the_survey_unless_the_list_contradicts_it(mixed_list):
    assert hostcast.classify({"name": ["DES15X2abc"], "redshift": [0.4]})["depth_used"][0] == 23.7
    assert hostcast.Classifier().explain({"name": "ZTF23aaklqou", "redshift": 0.03}).result["depth_used"] == 19.7
    bright = mixed_list[:300].with_columns(name=pl.lit("ZTF23aaklqou"))
    assert hostcast.classify(bright)["depth_used"].unique().item() == pytest.approx(18.6, abs=0.15)


def test_a_named_survey_that_does_not_fit_is_reported(mixed_list, command, tmp_path, caplog):
    mixed_list[:300].write_csv(tmp_path / "list.csv")
    assert "A depth of 23.7 does not fit" in command("classify", "list.csv", "--survey", "des")[2]
    assert "does not fit" not in command("classify", "list.csv", "--survey", "ztf-bts")[2]
    hostcast.classify(mixed_list[:300], depth=24.15)
    assert "A depth of 24.15 does not fit" in caplog.text
