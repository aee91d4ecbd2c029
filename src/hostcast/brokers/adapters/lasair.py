"""Lasair's JSON for ZTF and Rubin: the messages of a filter and the objects of its API, with Sherlock's context."""

from hostcast.brokers.adapters.base import Adapter, Alert, Values, build_paths, get_first_value
from hostcast.galaxies.hosts import OPTICAL_BANDS
from hostcast.sky.magnitudes import VALID_MAG_RANGE

#: Sherlock's classes within 1.5″ of a source. BS is absent: it means the halo of a bright star farther away.
_COUNTERPART_BY_CLASS = frozendict(VS="star", CV="star", AGN="agn")
#: The classes whose matched source is the host: a supernova, a nuclear transient and an active nucleus.
_HOSTED_CLASSES = ("SN", "NT", "AGN")


def _convert_json(message: Values) -> Values:
    """Split an object's detections into the latest, which is the alert, and its history."""
    record = {**message, **(message.get("alert") or {})}
    if sources := sorted(record.get("diaSourcesList") or [], key=lambda source: source["midpointMjdTai"]):
        record |= {"diaSource": sources[-1], "prvDiaSources": sources[:-1]}
        record["diaObject"] = {"diaObjectId": record.get("diaObjectId"), **(record.get("diaObject") or {})}
    elif detections := [row for row in record.get("candidates") or [] if row.get("candid")]:
        latest = max(detections, key=lambda row: row.get("jd") or row["mjd"])
        record |= {"candidate": latest, "prv_candidates": [row for row in record["candidates"] if row is not latest]}
    record.setdefault("prvDiaForcedSources", record.get("diaForcedSourcesList"))
    record["sherlock"] = _find_sherlock_record(record)
    return record


def _find_sherlock_record(record: Values) -> Values | None:
    """Find Sherlock's fields: in a record of their own, in an old object's summary, or among a filter's columns."""
    for candidate in ((record.get("lasairData") or {}).get("sherlock"), *map(record.get, ("sherlock", "objectData"))):
        if isinstance(candidate, dict) and "classification" in candidate:
            return candidate
    # An annotator's table has a column ``classification`` too, so another Sherlock column must be present.
    return record if record.keys() & {"catalogue_object_id", "raDeg", "separationArcsec"} else None


def _read_columns(alert: Alert) -> Values:
    values = alert.values
    sherlock_class = values.get("sherlock.classification")
    columns: Values = {
        "ra": get_first_value(values, "objectData.ramean", "ramean", "ra"),
        "dec": get_first_value(values, "objectData.decmean", "decmean", "decl", "dec"),
        "counterparts": [word for name, word in _COUNTERPART_BY_CLASS.items() if name == sherlock_class],
    }
    if "UTC" in values and not values.keys() & {"candid", "candidate.candid", "diaSource.diaSourceId"}:
        columns["alert_id"] = f"{get_first_value(values, 'objectId', 'diaObjectId')} {values['UTC']}"
    return columns | (_read_host(values) | _read_redshift(values) if sherlock_class in _HOSTED_CLASSES else {})


def _read_host(values: Values) -> Values:
    """Read the host if Sherlock gives its position. Without a magnitude in grizy, the catalog is searched there."""
    ra, dec = values.get("sherlock.raDeg", -1), values.get("sherlock.decDeg", -99)
    if not (0 <= ra <= 360 and abs(dec) <= 90):
        return {}
    host = {"host_name": values.get("sherlock.catalogue_object_id"), "host_ra": ra, "host_dec": dec}
    band, mag = values.get("sherlock.MagFilter"), values.get("sherlock.Mag", -1)
    if band in tuple(OPTICAL_BANDS) and VALID_MAG_RANGE[0] < mag < VALID_MAG_RANGE[1]:
        host[f"host_{band}"] = mag
    return host


def _read_redshift(values: Values) -> Values:
    """Read the spectroscopic redshift, or else a photometric one that has an error."""
    redshift, photo_z, photo_z_err = (values.get(f"sherlock.{name}", 0) for name in ("z", "photoZ", "photoZErr"))
    if redshift > 0 and redshift != photo_z:
        return {"redshift": redshift}
    return {"redshift": photo_z, "redshift_err": photo_z_err} if photo_z > 0 and photo_z_err > 0 else {}


LASAIR = Adapter(
    number_fields=(
        *("ra", "dec", "decl", "ramean", "decmean"),
        *build_paths("objectData", "ramean decmean"),
        *build_paths("sherlock", "raDeg decDeg Mag z photoZ photoZErr"),
    ),
    text_fields=("UTC", *build_paths("sherlock", "classification catalogue_object_id MagFilter")),
    read_columns=_read_columns,
    convert_json=_convert_json,
)
