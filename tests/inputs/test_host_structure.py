"""A host's morphology and structure, from the table and from a user's catalog."""

import polars as pl
import pytest

import hostcast


@pytest.fixture(scope="module")
def classifier():
    return hostcast.Classifier(survey="ztf-bts")


def test_a_given_morphology_moves_the_answer_and_survives_a_second_run(classifier):
    table = pl.DataFrame({"Host morphology": ["elliptical", "SBc", None, "peach"], "host_r": 15.0, "redshift": 0.03})
    result = classifier.classify(table)
    assert result["host_morphology"].to_list() == ["E", "spiral", None, None]
    assert result["p_ia"][0] > 0.8 > result["p_ia"][1]
    assert "peach" in result["message"][3]
    assert classifier.classify(result)["p_ia"].to_list() == result["p_ia"].to_list()


def test_a_catalog_gives_its_morphology():
    galaxies = pl.DataFrame({"ra": [30.0, 31.0], "dec": 5.0, "r": 15.0, "redshift": 0.03, "morphology": ["E2", "Sc"]})
    result = hostcast.classify({"ra": [30.001, 31.001], "dec": [5.0, 5.0]}, catalog=galaxies, survey="ztf-bts")
    assert list(result["host_morphology"]) == ["E", "spiral"]
    assert result["p_ia"][0] > result["p_ia"][1] + 0.2


def test_a_concentrated_host_favors_type_ia(classifier):
    table = pl.DataFrame({"host_concentration": [0.5, -0.5, -999, None], "host_r": 17.0, "redshift": 0.05})
    concentrated, diffuse, sentinel, missing = classifier.classify(table)["p_ia"]
    assert concentrated > diffuse
    assert sentinel == missing
