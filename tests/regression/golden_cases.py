"""Simulated inputs, and the cases whose outputs are pinned in ``golden/``.

After a change that is meant to move probabilities, record the outputs again and add a changelog entry. Recording fails
if they moved and ``model_version`` did not: increment ``METHOD_REVISION``.

    python tests/regression/golden_cases.py
"""

from pathlib import Path

import polars as pl
from polars.testing import assert_frame_equal

import hostcast

GOLDEN_DIRECTORY = Path(__file__).with_name("golden")
TOLERANCE = 1e-5
_HOST_COLUMNS = ["^host_[grizy](_err)?$", "offset_arcsec", "host_radius_arcsec"]
_REDSHIFT_COLUMNS = ["redshift", "redshift_err"]
#: For each kind of evidence: the input columns, and whether light curves are given.
EVIDENCE = {
    "position": (["ra", "dec"], False),
    "position+redshift": (["ra", "dec", *_REDSHIFT_COLUMNS], False),
    "position+discovery_mag": (["ra", "dec", "discovery_mag"], False),
    "host_position": (["ra", "dec", "host_ra", "host_dec"], False),
    "host": (_HOST_COLUMNS, False),
    "host+redshift": ([*_HOST_COLUMNS, *_REDSHIFT_COLUMNS], False),
    "host_limit": (["host_limit_mag"], False),
    "redshift": (_REDSHIFT_COLUMNS, False),
    "curve": ([], True),
    "curve+redshift": (_REDSHIFT_COLUMNS, True),
    "curve+position": (["ra", "dec"], True),
    "curve+host+redshift": ([*_HOST_COLUMNS, *_REDSHIFT_COLUMNS], True),
}
CLASSIFIER_OPTIONS = {
    "default": {},
    "default-ztf-bts": {"survey": "ztf-bts"},
    "default-rubin-balanced": {"survey": "rubin", "prior": "balanced"},
    "splash": {"model": "splash"},
    "whxe": {"model": "whxe"},
}


def read_inputs():
    return pl.read_parquet(GOLDEN_DIRECTORY / "transients.parquet")


def classify_each_evidence(options, *, with_light_curves=True):
    """Classify the simulated transients once for each entry of ``EVIDENCE``, named in the column ``case``."""
    classifier, transients = hostcast.Classifier(**options), read_inputs()
    light_curves = pl.read_parquet(GOLDEN_DIRECTORY / "light_curves.parquet")
    results = []
    for case, (column_names, has_curves) in EVIDENCE.items():
        if not has_curves or (with_light_curves and options.get("model") != "splash"):
            table = transients.select("name", *column_names)
            result = classifier.classify(table, light_curves=light_curves if has_curves else None)
            results.append(result.select(pl.lit(case).alias("case"), *classifier.schema.names()))
    return pl.concat(results)


def associate_each_method():
    table = read_inputs().select("name", "ra", "dec", *_REDSHIFT_COLUMNS)
    cases = {"bayes": {}, "splash": {"association": "splash"}, "pcc": {"method": "pcc"}}
    results = [hostcast.associate(table, **options).with_columns(case=pl.lit(case)) for case, options in cases.items()]
    return pl.concat(results, how="diagonal")


def assert_matches_recorded(actual, recorded):
    """Compare every recorded column but ``message``, whose wording may change."""
    expected = recorded.drop("message")
    assert_frame_equal(actual.select(expected.columns), expected, rel_tol=TOLERANCE, abs_tol=TOLERANCE)


def record_golden_outputs():
    for name, options in CLASSIFIER_OPTIONS.items():
        path, results = GOLDEN_DIRECTORY / f"{name}.parquet", classify_each_evidence(options)
        if results["model_version"][0] == (recorded := pl.read_parquet(path))["model_version"][0]:
            assert_matches_recorded(results, recorded)
        results.write_parquet(path)
    associate_each_method().write_parquet(GOLDEN_DIRECTORY / "associate.parquet")


if __name__ == "__main__":
    record_golden_outputs()
