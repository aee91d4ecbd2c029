"""The input columns that each survey's and broker's adapter produces."""

import json
import math

import fastavro
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from simulated_alerts import make_ztf_alert

import hostcast
from hostcast.brokers.alert_table import build_alert_table
from hostcast.brokers.decoding import decode_message
from hostcast.brokers.files import iterate_alerts
from hostcast.brokers.fink_module import classify_rubin_alerts, classify_ztf_alerts
from hostcast.errors import HostcastError

DETECTION = {"diaSourceId": 5, "midpointMjdTai": 61400.0, "band": "r", "psfFlux": 3631.0, "psfFluxErr": 200.0}
OBJECT = {"diaObjectId": 77, "ra": 53.0, "dec": -28.0}
RUBIN_ALERT = {"diaSource": DETECTION | OBJECT, "diaObject": OBJECT}
LASAIR_OBJECT = {"diaObjectId": 77, "ra": 53.0, "decl": -28.0, "diaSourcesList": [DETECTION]}
SHERLOCK = {
    "classification": "SN",
    "catalogue_object_id": "G1",
    "raDeg": 53.0,
    "decDeg": -28.001,
    "Mag": 19.5,
    "MagFilter": "r",
}
#: The name in a ZTF alert of each of Fink's cross-matches for Rubin.
ZTF_FIELD_NAMES = {
    "gaiadr3_DR3Name": "DR3Name",
    "gaiadr3_Plx": "Plx",
    "gaiadr3_e_Plx": "e_Plx",
    "gaiadr3_VarFlag": "gaiaVarFlag",
    "simbad_otype": "cdsxmatch",
    "vsx_Type": "vsx",
    "gcvs_type": "gcvs",
    "tns_type": "tns",
}


def tabulate_messages(*messages):
    return build_alert_table(decode_message(json.dumps(messages, default=repr).encode()))


def read_row(message):
    return tabulate_messages(message).row(0, named=True)


@pytest.mark.parametrize(
    ("matches", "expected"),
    [
        ({"gaiadr3_Plx": 1.0, "gaiadr3_e_Plx": 0.2, "simbad_otype": "QSO"}, "parallax"),
        ({"gaiadr3_Plx": 0.9, "gaiadr3_e_Plx": 0.2, "gaiadr3_DR3Name": "Gaia DR3 1"}, "gaia"),
        ({"gaiadr3_Plx": -2.0, "gaiadr3_e_Plx": 0.2}, None),
        ({"gaiadr3_Plx": 2.0, "gaiadr3_e_Plx": math.nan}, None),
        ({"gaiadr3_VarFlag": 1, "gaiadr3_DR3Name": "Gaia DR3 1"}, "variable"),
        ({"gaiadr3_VarFlag": 1, "simbad_otype": "Seyfert1"}, "agn"),
        ({"vsx_Type": "RRAB", "simbad_otype": "QSO_Candidate"}, "star"),
        ({"tns_type": "CV"}, None),
        *[({"simbad_otype": name}, "star") for name in ("*", "RRLyrae", "EB*", "CataclyV*_Candidate", "Candidate_YSO")],
        *[({"simbad_otype": name}, None) for name in ("SN*", "Candidate_SN*", "Supernova", "Galaxy", "StarburstG")],
        *[({"simbad_otype": name}, None) for name in ("Cluster*", "LINER", "HII", "RedSG*", "Nova", "Transient")],
        *[({"vsx_Type": name}, "star") for name in ("UGSU+E", "NL", "EA|EB:")],
        *[({"gcvs_type": name}, "agn") for name in ("BLLAC", "QSO:", "AGN|BLLAC")],
        *[({"vsx_Type": name}, None) for name in ("SN Ia", "SN:", "UG|SN", "UG|QSO", "Transient", "NA")],
        *[
            (dict.fromkeys(("gaiadr3_DR3Name", "simbad_otype", "vsx_Type", "gcvs_type"), text), None)
            for text in ("nan", "Unknown", "Fail 500", "Fail", "None", "", None)
        ],
    ],
)
def test_fink_counterpart_has_highest_precedence(matches, expected):
    ztf_alert = make_ztf_alert() | {ZTF_FIELD_NAMES[name]: value for name, value in matches.items()}
    assert tabulate_messages(RUBIN_ALERT | {"xm": matches}, ztf_alert)["counterpart"].to_list() == [expected] * 2


@pytest.mark.parametrize(
    ("candidate", "expected"),
    [
        ({"sgscore1": 0.7, "distpsnr1": 0.3, "neargaia": 0.3}, "point_source"),
        ({"sgscore1": 0.5, "distpsnr1": 0.3, "neargaia": 0.3}, "gaia"),
        ({"sgscore1": 0.99, "distpsnr1": 2.0, "neargaia": 2.0}, None),
        ({"sgscore1": 0.99, "distpsnr1": -999.0, "neargaia": -999.0}, None),
    ],
)
def test_ztf_counterpart_must_be_coincident(candidate, expected):
    assert read_row(make_ztf_alert(**candidate))["counterpart"] == expected


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, (0.3, 0.04, None)),
        ({"fqual": 0}, (None, None, None)),
        ({"e_zphot": None}, (None, None, None)),
        ({"pstar": 0.99}, (None, None, "point_source")),
    ],
)
def test_fink_photometric_redshift_needs_its_quality_flag(overrides, expected):
    legacy = {"zphot": 0.3, "e_zphot": 0.04, "fqual": 1, "pstar": 0.0} | overrides
    row = read_row(RUBIN_ALERT | {"xm": {f"legacydr8_{name}": value for name, value in legacy.items()}})
    assert (row["redshift"], row["redshift_err"], row["counterpart"]) == expected


@pytest.mark.parametrize(("rubin_mjd", "expected"), [(None, 61300), (math.nan, 61300), (61200.0, 61200)])
def test_fink_first_detection_fills_missing_value(rubin_mjd, expected):
    fields = {"misc": {"firstDiaSourceMjdTaiFink": 61300.0}, "diaObject": OBJECT | {"firstDiaSourceMjdTai": rubin_mjd}}
    assert read_row(RUBIN_ALERT | fields)["first_detection_mjd"] == expected


def test_sherlock_host_matches_table_input_in_every_layout():
    sherlock = SHERLOCK | {"photoZ": 0.2, "photoZErr": 0.03}
    ztf_object = {"objectId": "ZTF27aaaaaaa", "objectData": {"ramean": 53.0, "decmean": -28.0}}
    position = {"ra": 53.0, "decl": -28.0}
    table = tabulate_messages(
        {"diaObjectId": 77, "lasairData": {"sherlock": sherlock}} | position,
        {"diaObjectId": 77} | position | sherlock,
        ztf_object | {"sherlock": sherlock},
        {"objectId": "ZTF27aaaaaaa", "ramean": 53.0, "decmean": -28.0} | sherlock,
    )
    host = {"host_ra": 53.0, "host_dec": -28.001, "host_r": 19.5, "redshift": 0.2, "redshift_err": 0.03}
    expected = hostcast.classify(pl.DataFrame([host | {"ra": 53.0, "dec": -28.0}]), survey="rubin")
    result = hostcast.classify(table, survey="rubin")
    assert set(result.select("host_name", "host_status").rows()) == {("G1", "given")}
    for name in ("p_ia", "log_mass", "offset_arcsec", "redshift_used_err"):
        assert result[name].to_list() == pytest.approx([expected[name][0]] * 4, rel=1e-4)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"z": 0.1, "photoZ": 0.2, "photoZErr": 0.03}, {"redshift": 0.1, "redshift_err": None}),
        ({"z": 0.2, "photoZ": 0.2, "photoZErr": 0.03}, {"redshift": 0.2, "redshift_err": 0.03}),
        ({"photoZ": 0.2}, {"redshift": None}),
        ({"MagFilter": "i"}, {"host_i": 19.5, "host_r": None}),
        ({"MagFilter": "G"}, {"host_g": None, "host_ra": 53.0}),
        ({"Mag": -999}, {"host_r": None}),
        ({"raDeg": None, "z": 0.1}, {"host_r": None, "host_name": None, "redshift": 0.1}),
        ({"classification": "AGN", "z": 2.0}, {"counterpart": "agn", "redshift": 2.0}),
        ({"classification": "NT"}, {"counterpart": None, "host_name": "G1"}),
        ({"classification": "CV", "z": 0.1}, {"counterpart": "star", "host_ra": None, "redshift": None}),
        ({"classification": "BS"}, {"counterpart": None, "host_ra": None}),
    ],
)
def test_sherlock_fields_map_to_columns(overrides, expected):
    row = read_row(LASAIR_OBJECT | {"lasairData": {"sherlock": SHERLOCK | overrides}})
    assert {name: row[name] for name in expected} == expected


def test_lasair_ztf_object_with_mjd_reads_limits_as_limits():
    detection = {"candid": 9, "mjd": 61400.0, "fid": 2, "magpsf": 20.0, "sigmapsf": 0.1, "ra": 1.0, "decl": 2.0}
    limit = {"mjd": 61405.0, "fid": 1, "magpsf": 20.0, "diffmaglim": 20.0}
    row = read_row({"objectId": "ZTF27aaaaaaa", "candidates": [limit, detection]})
    assert (row["alert_id"], row["mjd"], row["ra"], row["dec"]) == ("9", 61400, 1, 2)
    assert [point["flux"] for point in row["light_curve"]] == pytest.approx([1000, 0])


@given(st.floats(14, 21), st.sampled_from(["t", "1", True, 1]), st.sampled_from(["f", "0", False, 0, -1]))
def test_negative_detection_keeps_its_sign(mag, positive_flag, negative_flag):
    ztf_alert = make_ztf_alert(magpsf=mag, isdiffpos=positive_flag)
    ztf_alert["prv_candidates"] = [ztf_alert["candidate"] | {"jd": 2461400.5, "isdiffpos": negative_flag}]
    flux_njy = 10 ** (0.4 * (31.4 - mag))
    sources = [DETECTION | {"psfFlux": flux_njy}, DETECTION | {"midpointMjdTai": 61390.0, "psfFlux": -flux_njy}]
    table = tabulate_messages(ztf_alert, LASAIR_OBJECT | {"diaSourcesList": sources})
    flux = 10 ** (0.4 * (27.5 - mag))
    assert table["light_curve"].explode().struct["flux"].to_list() == pytest.approx([flux, -flux] * 2, rel=1e-5)
    assert table["not_supernova"].is_null().all()


def test_real_alerts_have_counterparts_and_hosts(shared):
    table = build_alert_table(list(iterate_alerts(shared / "formats" / "alerts")))
    fink_rubin = table.head(7).filter(pl.col("not_supernova").is_null())
    assert fink_rubin["counterpart"].to_list() == ["gaia", "parallax", "variable", "variable"]
    assert fink_rubin["first_detection_mjd"].is_not_null().all()
    result = hostcast.classify(table).filter(status="ok")
    assert result.filter(host_status="given")["host_id"].count() == 5
    variables = result.filter(
        pl.col("counterpart").is_in(["parallax", "variable"]) | (pl.col("name") == "ZTF26aaebysu")
    )
    assert (variables["p_sn"] < 0.2).to_list() == [True] * 4


def call_fink_module(records):
    """Convert records as Spark does, through Arrow, and call the survey's function."""
    is_ztf = "objectId" in records[0]

    def build_struct(values):
        return pa.Table.from_struct_array(pa.array(values)).to_pandas()

    def build_history(name, current, *histories):
        rows = [
            [point for key in histories for point in record.get(key) or []] + [record[current]] for record in records
        ]
        return pa.array([[point.get(name) for point in row] for row in rows]).to_pandas()

    if is_ztf:
        names = ("jd", "fid", "magpsf", "sigmapsf", "isdiffpos", "diffmaglim")
        return classify_ztf_alerts(
            build_struct([record["candidate"] | {"candid": record["candid"]} for record in records]),
            *(build_history(name, "candidate", "prv_candidates") for name in names),
            build_struct([{name: record.get(name) for name in ZTF_FIELD_NAMES.values()} for record in records]),
        )
    structs = [build_struct([record[name] for record in records]) for name in ("diaSource", "diaObject", "xm", "misc")]
    names = ("midpointMjdTai", "band", "psfFlux", "psfFluxErr")
    histories = [build_history(name, "diaSource", "prvDiaSources", "prvDiaForcedSources") for name in names]
    return classify_rubin_alerts(*structs[:2], *histories, *structs[2:])


def assert_fink_module_matches_classify(records):
    scores = pl.DataFrame(call_fink_module(records).to_list())
    expected = hostcast.classify(tabulate_messages(*records)).select(scores.columns).fill_null(-1)
    assert {"p_sn", "p_ia"} <= set(scores.columns)
    assert scores["p_ia"].min() == -1 < scores["p_ia"].max()
    assert scores.to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-5)
    assert pa.array(scores.to_dicts(), pa.map_(pa.string(), pa.float32())).null_count == 0


def test_fink_module_matches_classify_on_simulated_alerts():
    assert_fink_module_matches_classify(
        [make_ztf_alert(), make_ztf_alert(1, drb=0.01), make_ztf_alert(2) | {"vsx": "UG"}]
    )
    rubin_alert = RUBIN_ALERT | {"xm": {"gaiadr3_VarFlag": 1}, "misc": {"firstDiaSourceMjdTaiFink": 61300.0}}
    assert_fink_module_matches_classify([rubin_alert, rubin_alert | {"diaObject": None}])


@pytest.mark.parametrize("name", ["fink_ztf_v4.avro", "fink_rubin_v10.avro"])
def test_fink_module_matches_classify_on_real_alerts(shared, name):
    with (shared / "formats" / "alerts" / name).open("rb") as file:
        records = [
            {key: value for key, value in record.items() if "cutout" not in key} for record in fastavro.reader(file)
        ]
    assert_fink_module_matches_classify(records)


def test_fink_module_accepts_empty_batch_and_rejects_ragged_history():
    assert classify_ztf_alerts(pd.DataFrame(), *[pd.Series([], dtype=object)] * 6).empty
    with pytest.raises(HostcastError, match="one length"):
        classify_ztf_alerts(pd.DataFrame({"ra": [1.0]}), pd.Series([np.ones(2)]), *[pd.Series([np.ones(1)])] * 5)
