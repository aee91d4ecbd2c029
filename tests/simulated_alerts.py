"""Small simulated alerts in each wire format, encoded by fastavro."""

import io
import json

import fastavro

from hostcast.brokers.decoding import load_rubin_schema


def _make_record_schema(name, **field_types):
    fields = [
        {"name": field, "type": ["null", field_type], "default": None} for field, field_type in field_types.items()
    ]
    return {"type": "record", "name": name, "fields": fields}


_POINT_FIELDS = {"jd": "double", "fid": "int", "magpsf": "float", "sigmapsf": "float", "isdiffpos": "string"}
_FORCED_FIELDS = {"jd": "double", "fid": "int", "procstatus": "string"} | dict.fromkeys(
    ("forcediffimflux", "forcediffimfluxunc", "magzpsci"), "float"
)
_CANDIDATE_FIELDS = dict.fromkeys(("drb", "ssdistnr", "sgscore1", "distpsnr1", "sgmag1", "srmag1", "simag1"), "float")
_ZTF_SCHEMA = _make_record_schema(
    "alert",
    objectId="string",
    candid="long",
    candidate=_make_record_schema(
        "candidate", ra="double", dec="double", jdstarthist="double", **_POINT_FIELDS, **_CANDIDATE_FIELDS
    ),
    prv_candidates={
        "type": "array",
        "items": _make_record_schema("prv_candidate", diffmaglim="float", **_POINT_FIELDS),
    },
    fp_hists={"type": "array", "items": _make_record_schema("fp_hist", **_FORCED_FIELDS)},
    cutout="bytes",
)
ZTF_KEY, _PARSED_ZTF_SCHEMA = json.dumps(_ZTF_SCHEMA).encode(), fastavro.parse_schema(_ZTF_SCHEMA)


def make_ztf_alert(index=0, **candidate):
    history = [
        {"jd": 2461400.5 + 3 * day, "fid": 1 + day % 2, "magpsf": 20 - day / 4, "sigmapsf": 0.125, "isdiffpos": "t"}
        for day in range(5)
    ]
    position_fields = {"ra": 150 + index % 1000 / 100, "dec": 20.0, "drb": 0.99, "ssdistnr": -999.0}
    return {
        "objectId": f"ZTF27sim{index}",
        "candid": 10**18 + index,
        "candidate": history[-1] | position_fields | candidate,
        "prv_candidates": [{"jd": 2461390.5, "fid": 1}, *history[:-1]],
        "cutout": bytes(20),
    }


def encode_container(alerts, **options):
    fastavro.writer(file := io.BytesIO(), _ZTF_SCHEMA, alerts, **options)
    return file.getvalue()


def encode_schemaless(alert, schema=_PARSED_ZTF_SCHEMA):
    fastavro.schemaless_writer(file := io.BytesIO(), schema, alert)
    return file.getvalue()


def make_rubin_alert(source=(), *, has_object=True, schema_id=1101):
    """Encode an alert in Rubin's real schema, with zero in each other field that is not nullable."""
    schema = json.loads(load_rubin_schema(schema_id))
    field_types = {field["name"]: field["type"] for field in schema["fields"]}

    def make_default_record(record):
        record = record[1] if isinstance(record, list) else record
        return {field["name"]: None if isinstance(field["type"], list) else 0 for field in record["fields"]}

    position_fields = {"diaObjectId": 77, "ra": 53.0, "dec": -28.0}
    detection = {"diaSourceId": 5, "midpointMjdTai": 61400.0, "band": "r", "psfFlux": 3631.0, "psfFluxErr": 200.0}
    alert = make_default_record(schema) | {
        "diaSource": make_default_record(field_types["diaSource"]) | position_fields | detection | dict(source)
    }
    alert["diaObject"] = make_default_record(field_types["diaObject"]) | position_fields if has_object else None
    return b"\0" + schema_id.to_bytes(4, "big") + encode_schemaless(alert, schema)
