"""The summary that ``hostcast classify`` prints to standard error."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from hostcast.cli.terminal_text import remove_control_characters
from hostcast.errors import HostcastError
from hostcast.inputs.descriptions import describe_layout, describe_photometry
from hostcast.inputs.light_curves import LightCurves
from hostcast.inputs.photometry import format_dropped_counts
from hostcast.inputs.reader import RowReader
from hostcast.io.batches import ResultBatch
from hostcast.io.table_reader import TableFile
from hostcast.io.value_parsing import normalize_names
from hostcast.pipeline.engine import Engine


class Summary:
    """Counts of the rows of one run, by status.

    Parameters
    ----------
    engine : Engine
        Its ``list_depth`` is reported.
    light_curves : LightCurves, optional
        Those that match no row are reported.
    """

    def __init__(self, engine: Engine, light_curves: LightCurves | None = None) -> None:
        self._curve_names = light_curves.list_names() if light_curves else pl.Series(dtype=pl.String)
        self._is_matched = np.zeros(len(self._curve_names), bool)
        self._first_name: str | None = None
        self._uses_survey_depth, self._list_depth = engine.pipeline.model.uses_survey_depth, engine.list_depth
        self._counts: Counter[str] = Counter()
        self._first_error: str | None = None

    def count_rows(self, batches: Iterable[ResultBatch]) -> Iterator[ResultBatch]:
        """Count the rows of each batch as it is consumed.

        Parameters
        ----------
        batches : iterable of ResultBatch
            From ``classify_batches``.

        Yields
        ------
        ResultBatch
            Each of ``batches``, unchanged.

        Raises
        ------
        HostcastError
            After the last batch, if no light curve has the name of a row.
        """
        for batch in batches:
            table, is_ok = batch.table, batch.table["status"] == "ok"
            self._counts["ok"] += (ok_count := int(is_ok.sum()))
            if ok_count < len(table):
                self._counts.update(dict(table["status"].filter(~is_ok).value_counts().iter_rows()))
            for host_status in ("not_in_catalog", "outside_coverage"):
                self._counts[host_status] += int((is_ok & (table["host_status"] == host_status)).sum())
            self._counts["without_depth"] += int((is_ok & table["depth_used"].is_null()).sum())
            self._counts["with_lookup_error"] += int((is_ok & (table["message"] != "")).sum())
            self._counts["with_curve"] += int(table["evidence"].str.starts_with("curve").sum())
            if self._first_error is None and self._counts["invalid_input"]:
                self._first_error = table.filter(status="invalid_input")["message"][0]
            self._match_names(table["name"].drop_nulls())
            yield batch
        if len(self._curve_names) and self._first_name is not None and not self._is_matched.any():
            raise HostcastError(
                f"no light curve has the name of a row: the first are {self._curve_names[0]} and {self._first_name}. "
                "Choose the columns to match with --column name=NAME and --light-curve-column name=NAME"
            )

    def _match_names(self, names: pl.Series) -> None:
        if len(self._curve_names) and len(names):
            self._first_name, keys = self._first_name or names[0], normalize_names(names)
            indices = self._curve_names.search_sorted(keys).clip(0, len(self._curve_names) - 1)
            self._is_matched[indices.filter(self._curve_names.gather(indices) == keys).to_numpy()] = True

    def _describe_inputs(self, reader: RowReader, source: TableFile | None) -> list[str]:
        """Describe how the table and the light curves were read, and list the unused columns and light curves."""
        lines = [*source.notes] if source else []
        lines += describe_layout(reader.layout, source.file_type if source else "table")
        for layout, file_type in reader.light_curves.layouts.items() if reader.light_curves else ():
            lines += describe_photometry(layout, file_type)
        if len(names := self._curve_names.filter(~self._is_matched)):
            lines.append(
                f"{len(names):,} light curves matched no row: {', '.join(names[:5])}{', …' * (len(names) > 5)}."
            )
        return list(dict.fromkeys(lines))

    def format_text(self, reader: RowReader, source: TableFile | None = None) -> str:
        """Describe the counts, with a remedy for each problem.

        Parameters
        ----------
        reader : RowReader
            The run's reader, which counted the dropped light-curve points.
        source : TableFile, optional
            The input, whose type and notes are reported.

        Returns
        -------
        str
            One line for each nonzero count.
        """
        counts, light_curves = self._counts, reader.light_curves
        row_count = sum(counts[status] for status in ("ok", "invalid_input", "not_supernova", "declined"))
        lines = [f"Classified {counts['ok']:,} of {row_count:,} transients."]
        if counts["not_supernova"]:
            lines.append(f"{counts['not_supernova']:,} are not supernovae: each row's message says why.")
        if uncataloged_count := counts["not_in_catalog"] + counts["outside_coverage"]:
            lines.append(
                f"{uncataloged_count:,} had no host in the catalogue: look deeper with --online or --catalog, or give "
                "host magnitudes."
            )
        if failure_count := counts["with_lookup_error"]:
            lines.append(f"Look-ups failed for {failure_count:,}, whose messages say why: run again to retry them.")
        if counts["invalid_input"]:
            lines.append(f"{counts['invalid_input']:,} could not be read; the first because {self._first_error}.")
        if light_curves or counts["with_curve"] or reader.dropped_point_counts:
            lines.append(f"{counts['with_curve']:,} had a light curve with a detection.")
        dropped_counts = reader.dropped_point_counts + (
            light_curves.dropped_point_counts if light_curves else Counter()
        )
        if dropped_counts:
            lines.append(f"Light-curve points left out: {format_dropped_counts(dropped_counts)}.")
        if counts["declined"]:
            lines.append(f"The paper's rules declined {counts['declined']:,}: each row's message says why.")
        if counts["without_depth"] and self._uses_survey_depth:
            lines.append("No survey was named, so answers average over depths: --survey or --depth sharpens them.")
        lines += [*self._list_depth.notes, *self._list_depth.warnings]
        lines += self._describe_inputs(reader, source)
        return "\n".join(remove_control_characters(line) for line in lines)
