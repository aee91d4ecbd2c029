"""The bundled models give the recorded outputs."""

import polars as pl
import pytest
from golden_cases import (
    CLASSIFIER_OPTIONS,
    GOLDEN_DIRECTORY,
    assert_matches_recorded,
    associate_each_method,
    classify_each_evidence,
)


@pytest.mark.parametrize("name", CLASSIFIER_OPTIONS)
def test_classify_matches_golden_output(name):
    assert_matches_recorded(
        classify_each_evidence(CLASSIFIER_OPTIONS[name]), pl.read_parquet(GOLDEN_DIRECTORY / f"{name}.parquet")
    )


def test_associate_matches_golden_output():
    assert_matches_recorded(associate_each_method(), pl.read_parquet(GOLDEN_DIRECTORY / "associate.parquet"))
