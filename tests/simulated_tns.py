"""Simulated TNS rows and dumps."""

import io
import zipfile
from datetime import UTC, datetime, timedelta

import polars as pl

TODAY = datetime.now(UTC).date()


def make_tns_row(number, days_ago=3, **overrides):
    """Build one object, modified ``days_ago``; ``overrides`` replace its columns."""
    day = TODAY - timedelta(days_ago)
    row = {"objid": number, "name_prefix": "AT", "name": f"2027{'abcdefghij'[number % 10]}{'x' * (number // 10 % 3)}"}
    row |= {
        "ra": 210.91067,
        "declination": 54.31167 - number % 100,
        "redshift": None,
        "type": None,
        "source_group": "ZTF",
    }
    row |= {"discoverydate": f"{day} 01:00:00.000", "discoverymag": 18.5, "reporters": "A. Reporter, B. Reporter"}
    return row | {"internal_names": f"ZTF27x{number}, PS27y{number}", "lastmodified": f"{day} 02:00:00"} | overrides


def make_tns_dump(rows):
    """Zip ``rows`` as TNS does: a timestamp line, then quoted CSV."""
    table = (
        pl.DataFrame(rows or [make_tns_row(0)], infer_schema_length=None).head(len(rows)).cast(pl.String).fill_null("")
    )
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("tns_public_objects.csv", f"{TODAY} 00:00:00\n{table.write_csv(quote_style='always')}")
    return file.getvalue()
