"""Flatten the nested records that brokers export to one row per transient, with a ``light_curve`` column."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True, kw_only=True)
class RecordFormat:
    """The declaration of one nested format. A path is field names joined by dots; spaces separate alternatives.

    Attributes
    ----------
    name : str
    signature : str
        The top-level fields that identify it.
    survey : str
    columns : mapping of str to str
        The paths of each output column, in order of precedence. A column that has none is left out.
    point_paths : str
        The records, and lists of records, that hold photometry.
    point_fields : mapping of str to str
        The fields of a point that each column of the light curve is read from.
    solar_system_path : str
        An identifier that is positive for an asteroid.
    """

    name: str
    signature: str
    survey: str
    columns: Mapping[str, str]
    point_paths: str
    point_fields: Mapping[str, str]
    solar_system_path: str = ""

    @property
    def top_level_fields(self) -> set[str]:
        """The fields of a record that are read."""
        paths = " ".join([self.signature, self.point_paths, *self.columns.values()]).split()
        return {path.partition(".")[0] for path in paths}


_ZTF_POINT_FIELDS = frozendict(
    mjd="mjd jd",
    band="fid",
    mag="magpsf",
    mag_err="sigmapsf",
    isdiffpos="isdiffpos",
    diffmaglim="diffmaglim",
    flux="forcediffimflux",
    flux_err="forcediffimfluxunc",
    zp="magzpsci",
    procstatus="procstatus",
)
_RUBIN_POINT_FIELDS = frozendict(mjd="midpointMjdTai", band="band", flux_njy="psfFlux", flux_njy_err="psfFluxErr")
_TEXT_FIELDS = ("band", "isdiffpos", "procstatus")
_ZTF_CANDIDATE_FIELDS = "ra dec jdstarthist sgscore1 distpsnr1 sgmag1 srmag1 simag1 szmag1 neargaia"

RECORD_FORMATS = (
    RecordFormat(
        name="lasair-object",
        signature="objectId candidates",
        survey="ztf",
        columns={
            "name": "objectId",
            "ra": "objectData.ramean candidates.ra",
            "dec": "objectData.decmean candidates.dec candidates.decl",
            "redshift": "TNS.z",
        },
        point_paths="candidates forcedphot",
        point_fields=_ZTF_POINT_FIELDS,
    ),
    RecordFormat(
        name="lasair-rubin-object",
        signature="diaObjectId diaSourcesList",
        survey="rubin",
        columns={"name": "diaObjectId", "ra": "diaObject.ra ra", "dec": "diaObject.dec diaObject.decl decl"},
        point_paths="diaSourcesList diaForcedSourcesList",
        point_fields=_RUBIN_POINT_FIELDS,
    ),
    RecordFormat(
        name="rubin-alerts",
        signature="diaSource prvDiaSources",
        survey="rubin",
        columns={
            "name": "diaObject.diaObjectId diaSource.diaObjectId",
            "alert_id": "diaSource.diaSourceId",
            "ra": "diaObject.ra diaSource.ra",
            "dec": "diaObject.dec diaSource.dec",
            "redshift": "xm.tns_redshift",
            "first_detection_mjd": "diaObject.firstDiaSourceMjdTai misc.firstDiaSourceMjdTaiFink",
        },
        point_paths="diaSource prvDiaSources prvDiaForcedSources",
        point_fields=_RUBIN_POINT_FIELDS,
        solar_system_path="diaSource.ssObjectId",
    ),
    RecordFormat(
        name="ztf-alerts",
        signature="objectId candidate",
        survey="ztf",
        columns={
            "name": "objectId",
            "alert_id": "candid candidate.candid",
            **{name: f"candidate.{name}" for name in _ZTF_CANDIDATE_FIELDS.split()},
        },
        point_paths="candidate prv_candidates fp_hists",
        point_fields=_ZTF_POINT_FIELDS,
    ),
)


def find_record_format(nested_fields: Collection[str], fields: Collection[str]) -> RecordFormat | None:
    """Identify records by their top-level ``fields``, of which ``nested_fields`` hold records or lists."""
    return next(
        (
            record_format
            for record_format in RECORD_FORMATS
            if all(name in fields for name in record_format.signature.split())
            and any(name in nested_fields for name in record_format.signature.split())
        ),
        None,
    )


def flatten_records(records: pl.LazyFrame, record_format: RecordFormat) -> pl.LazyFrame:
    """Convert records to rows.

    Parameters
    ----------
    records : polars.LazyFrame
        One record per row, in ``record_format``.
    record_format : RecordFormat

    Returns
    -------
    polars.LazyFrame
        The declared columns, ``survey`` and ``light_curve``.
    """
    schema = records.collect_schema()
    columns = {
        name: pl.coalesce(values)
        for name, paths in record_format.columns.items()
        if (values := [value for path in paths.split() if (value := _select_path(schema, path)) is not None])
    }
    columns["survey"] = pl.lit(record_format.survey)
    if (asteroid_id := _select_path(schema, record_format.solar_system_path)) is not None:
        columns["not_supernova"] = pl.when(asteroid_id > 0).then(pl.lit("a Solar System object"))
    point_lists = [
        _select_points(path, dtype, record_format.point_fields)
        for path in record_format.point_paths.split()
        if isinstance(_get_item_type(dtype := schema.get(path)), pl.Struct)
    ]
    if point_lists:
        columns["light_curve"] = pl.concat_list(point_lists)
    return records.select(**columns)


def _get_item_type(dtype: object) -> object:
    return dtype.inner if isinstance(dtype, pl.List) else dtype


def _select_path(schema: pl.Schema, path: str) -> pl.Expr | None:
    """Select a scalar, or return None if ``schema`` lacks it. Of a list of records, the first value is taken."""
    name, _, field = path.partition(".")
    if name not in schema or not field:
        return pl.col(name) if name in schema else None
    item_type = _get_item_type(schema[name])
    if not isinstance(item_type, pl.Struct) or field not in item_type.to_schema():
        return None
    if isinstance(schema[name], pl.List):
        return pl.col(name).list.eval(pl.element().struct.field(field).drop_nulls()).list.first()
    return pl.col(name).struct.field(field)


def _select_points(path: str, dtype: object, point_fields: Mapping[str, str]) -> pl.Expr:
    """Convert a record or a list of records to a list of points that has every one of ``point_fields``."""
    item_type = _get_item_type(dtype)
    assert isinstance(item_type, pl.Struct)
    point = pl.element() if isinstance(dtype, pl.List) else pl.col(path)
    fields = {
        name: pl.coalesce(
            *(point.struct.field(source) for source in sources.split() if source in item_type.to_schema()), pl.lit(None)
        ).cast(pl.String if name in _TEXT_FIELDS else pl.Float64, strict=False)
        for name, sources in point_fields.items()
    }
    if isinstance(dtype, pl.List):
        return pl.col(path).fill_null([]).list.eval(pl.struct(value.alias(name) for name, value in fields.items()))
    return pl.concat_list(pl.struct(value.alias(name) for name, value in fields.items()))
