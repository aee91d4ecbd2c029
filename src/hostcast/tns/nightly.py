"""The nightly run: update the archive, classify the new objects, and write the site."""

from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import polars as pl

from hostcast.errors import HostcastError, require_extra
from hostcast.inputs.fetching import FetchResult, LightCurveFetcher
from hostcast.io.atomic_write import write_atomically
from hostcast.io.batches import ResultBatch, RowBatch
from hostcast.pipeline.classification import classify_batches
from hostcast.pipeline.engine import Engine
from hostcast.reports.page import MAX_PAGE_ROW_COUNT, PageOptions, render_page
from hostcast.tns.archive import Archive, open_archive
from hostcast.tns.client import TnsClient, read_dump
from hostcast.tns.scorecard import compute_scorecard
from hostcast.transients.taxonomy import CLASSES


def run_night(
    engine: Engine,
    site_directory: Path,
    archive_path: Path,
    dumps: Sequence[Path],
    days: int,
    fetcher: LightCurveFetcher | None = None,
) -> str:
    """Update the archive in one transaction, and rewrite ``index.html`` if it changed.

    Parameters
    ----------
    engine : Engine
        Its model must have the five standard classes.
    site_directory : Path
        The directory of the page, created if missing.
    archive_path : Path
        The SQLite file, created if missing.
    dumps : sequence of Path
        Local dumps. If there are none, the updates are downloaded from TNS.
    days : int
        The page shows the discoveries of this many days, up to the newest.
    fetcher : LightCurveFetcher, optional
        Provides the light curves of those discoveries.

    Returns
    -------
    str
        A summary.
    """
    if engine.classes != CLASSES:
        raise HostcastError(
            f"the archive stores the classes {', '.join(CLASSES)}, and the model {engine.model_version} has "
            f"{', '.join(engine.classes)}: use another model"
        )
    updates: Iterable[tuple[pl.DataFrame, date | None]] = [(read_dump(path), None) for path in dumps]
    with require_extra("online"):
        client = None if dumps else TnsClient()
    site_directory.mkdir(parents=True, exist_ok=True)
    with open_archive(archive_path, write=True) as archive:
        if client:
            updates = client.fetch_updates(archive.last_day, datetime.now(UTC).date())
        new_count = 0
        # Classify after each dump, so that a first prediction uses only what was known on its day.
        for rows, last_day in updates:
            archive.store_objects(rows, last_day)
            new_count += _classify_new_objects(engine, archive, days, fetcher)
        objects, first_predictions = archive.read_objects(), archive.read_first_predictions()
    recent, page_path = _select_recent(objects, days), site_directory / "index.html"
    first_columns = first_predictions.select(
        "objid", first_class="best_class", first_type="best_type", first_p_ia="p_ia"
    )
    rows = recent.join(first_columns, on="objid", how="left", maintain_order="left")
    fetched = fetcher.fetch_light_curves(rows) if fetcher else None
    page = _render_site(
        _classify_objects(engine, fetched or rows, include_explanations=True), objects, first_predictions
    ).encode()
    if not page_path.exists() or page_path.read_bytes() != page:
        with write_atomically(page_path) as temporary_path:
            temporary_path.write_bytes(page)
    summary = f"{new_count:,} new objects; {len(objects):,} in the archive; {len(recent):,} on {page_path}."
    return f"{summary}\n{fetched}" if fetched else summary


def _classify_objects(
    engine: Engine, objects: pl.DataFrame | FetchResult, as_of: str | None = None, *, include_explanations: bool = False
) -> ResultBatch:
    rows, photometry = (
        (objects.rows, objects.photometry) if isinstance(objects, FetchResult) else (RowBatch(objects), None)
    )
    reader = engine.create_reader(rows.table.columns, photometry, as_of)
    return ResultBatch.concatenate(classify_batches(engine, reader, [rows], include_explanations=include_explanations))


def _classify_new_objects(engine: Engine, archive: Archive, days: int, fetcher: LightCurveFetcher | None) -> int:
    """Store a first prediction for each object without one, unless a request for it fails, and return their count."""
    all_objects = archive.read_objects()
    objects = all_objects.join(archive.read_first_predictions(), on="objid", how="anti")
    objects = _select_recent(objects, days) if engine.options.online else objects
    engine.check_row_count(len(objects))
    parts = []
    if fetcher and len(objects):
        recent = _select_recent(all_objects, days).join(objects, on="objid", how="semi")
        fetched, objects = fetcher.fetch_light_curves(recent), objects.join(recent, on="objid", how="anti")
        parts.append(
            _classify_objects(engine, fetched, str(all_objects["lastmodified"].max())).table.filter(~fetched.has_failed)
        )
    parts.append(_classify_objects(engine, objects).table)
    predictions = pl.concat(parts, how="diagonal").filter(pl.col("host_status").ne_missing("lookup_failed"))
    archive.store_first_predictions(predictions)
    return len(predictions)


def _render_site(results: ResultBatch, objects: pl.DataFrame, first_predictions: pl.DataFrame) -> str:
    last_modified = str(objects["lastmodified"].max() or "")[:16]
    options = PageOptions(
        title="New transients from TNS",
        subtitle=f"Data as of {last_modified} UTC." if last_modified else "",
        scorecard=compute_scorecard(objects, first_predictions),
    )
    return render_page(results, options)


def _select_recent(objects: pl.DataFrame, days: int) -> pl.DataFrame:
    """Select the discoveries within ``days`` of the newest, newest first, and no more than a page holds."""
    day = pl.col("discoverydate").str.head(10).str.to_date("%Y-%m-%d", strict=False)
    # A discovery date after lastmodified is a typo, which must not move the window into the future.
    newest_day = day.filter(pl.col("discoverydate") <= pl.col("lastmodified")).max()
    recent = objects.filter(day > newest_day.fill_null(day.max()) - timedelta(days))
    return recent.sort("discoverydate", "objid", descending=True).head(MAX_PAGE_ROW_COUNT)
