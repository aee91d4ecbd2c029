"""Read delimited and fixed-width text: find the header and the separator, and read every cell as text."""

import csv
import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import accumulate, islice
from pathlib import Path

import polars as pl

from hostcast.errors import HostcastError
from hostcast.io.batches import RowBatch
from hostcast.io.column_aliases import count_known_columns
from hostcast.io.starlists import is_starlist

#: Upper bounds on the sample in which the header is sought, and on the part of a line that is parsed.
_SAMPLE_LINE_COUNT, _SAMPLE_LENGTH, _MAX_LINE_LENGTH = 1000, 4_000_000, 1_000_000
#: Header lines are sought among the lines that start within this many characters.
_MAX_PREAMBLE_LENGTH = 100_000
_MAX_TESTED_CELL_COUNT = 200
_SEPARATORS = (",", "\t", ";", "|", " ")
_WORD = r'"[^"]*"|\S+'
#: Also keeps together an IAU name, a date with its time, and an angle that is written as three numbers.
_COMPOUND_WORD = (
    r'"[^"]*"|\b(?:SN|AT) \d{4}[A-Za-z]+\b|\d{4}-\d\d-\d\d \d\d:\S+'
    r"|[+−-]?\b\d\d? +[0-5]\d +[0-6]\d(?:\.\d*)?(?:[ \t]|$)|\S+"
)
#: ZTF's forced photometry states its position in comments.
_POSITION_COMMENT = re.compile(r"#\s*Requested input (R\.A\.|Dec\.) = (\S+) degrees")
_UNIT = re.compile(
    r"(?i)[(\[].*[)\]]|-*|deg(rees?)?|°|rad|h|hours?|arc(sec|min)|[hd][hdms:]+|j2000|(ab ?)?mag|ab|d|days?|m?jd|utc?"
    r"|km/s|mpc|[nuµm]?jy"
)
_HORIZONTAL_RULE = re.compile(r"[\s|;,+:]*(?:[-=]{2,}[\s|;,+:=-]*)+")
#: Text that a spreadsheet would execute: "=", "@", or a sign that starts more than a number or an angle.
FORMULA = r"\s*[=@]|[+-].*(?:[(|!*]|[^eE]\+)"
MISALIGNED_ROW_ERROR = "the row's cells do not line up with the header"


@dataclass(frozen=True, kw_only=True)
class Header:
    """The structure of a text table.

    Attributes
    ----------
    names : list of str
        The columns.
    separator : str
        One character; a space stands for any run of whitespace.
    line_count : int
        The lines before the first data row.
    units : dict
        The unit of each column, if there is a line of units.
    column_offsets : list of int, or None
        The index of each column's first character, in a fixed-width table.
    has_comments : bool
        Whether a line that starts with "#" is a comment even if it has a cell for every column.
    word_pattern : str
        Matches one cell of a table that is separated by whitespace.
    is_starlist : bool
        Whether the rows are a starlist's, which ``names`` does not describe.
    constants : dict
        The values that comments state for every row, by column.
    """

    names: list[str]
    separator: str
    line_count: int
    units: dict[str, str] = field(default_factory=dict)
    column_offsets: list[int] | None = None
    has_comments: bool = False
    word_pattern: str = _WORD
    is_starlist: bool = False
    constants: dict[str, str] = field(default_factory=dict)


def find_header(path: Path) -> Header:
    """Find the line with the most known column names, preferring one with as many cells as the rows below it.

    Parameters
    ----------
    path : Path
        A UTF-8 text file. An empty one has the columns name, ra and dec.

    Returns
    -------
    Header
        If no line has a known name, the first line of data is the header.

    Raises
    ------
    HostcastError
        If the file is truncated, or repeats the name of a column that hostcast reads.
    UnicodeError
        If the file is not UTF-8 text.
    """
    with path.open(encoding="utf-8-sig", newline="\n") as file:
        lines = file.read(_SAMPLE_LENGTH).split("\n")[:_SAMPLE_LINE_COUNT]
    if any("\0" in line for line in lines):
        raise UnicodeError(f"line {next(n for n, line in enumerate(lines, 1) if '\0' in line)} has a NUL character")
    lines = [line.rstrip("\r") for line in lines]
    if not any(line.strip() for line in lines):
        return Header(names=["name", "ra", "dec"], separator=",", line_count=0)
    data_indices = [index for index, line in enumerate(lines) if _is_data_line(line)]
    index, separator = _choose_header_line(lines, data_indices)
    names = _split_header(lines[index], separator)
    known_count = count_known_columns(names) * (not is_starlist([lines[index]]))
    line_count = index + 1 if known_count > 1 else 0
    # A header that names more than a starlist's columns describes an ordinary table.
    is_ordinary = known_count > 1 and len(names) > 3 and (known_count > 4 or not re.match("(?i)ep|eq", names[3]))
    if not is_ordinary and is_starlist([lines[row] for row in data_indices if row >= line_count]):
        return Header(names=["name", "ra", "dec"], separator=" ", line_count=line_count, is_starlist=True)
    header = _parse_header(lines, index, separator, names)
    _check_last_line(path, header, [lines[index] for index in data_indices if index >= header.line_count][:-1])
    return header


def _choose_header_line(lines: list[str], data_indices: list[int]) -> tuple[int, str]:
    """Return the index of the header line, and the separator."""

    def score_candidate(candidate: tuple[int, str]) -> tuple[float, ...]:
        index, separator = candidate
        names = _split_header(lines[index], separator)
        known_count = count_known_columns(names)
        next_indices = islice((row for row in data_indices if row > index), 3) if known_count else ()
        cell_counts = [len(_split_line(lines[row], separator)) for row in next_indices]
        is_consistent = not cell_counts or (len(names) in cell_counts if separator == " " else max(cell_counts) > 1)
        if separator != " " and not is_consistent and len(names) > 1:  # the rows have another separator
            known_count = min(known_count, 1)
        return known_count - (not is_consistent) / 2, known_count / max(len(names), 1), is_consistent, -index

    line_count = 1 + sum(end < _MAX_PREAMBLE_LENGTH for end in accumulate(map(len, lines[:-1])))
    candidates = ((row, s) for row in range(line_count) for s in _SEPARATORS if s == "," or s in lines[row])
    best = max(candidates, key=score_candidate)
    if score_candidate(best)[0] > 0:
        return best
    index = data_indices[0] if data_indices else 0
    # Whitespace scores 1.5, so it is chosen only if no other separator splits the line.
    return index, max(_SEPARATORS, key=lambda s: len(_split_line(lines[index], s)) if s != " " else 1.5)


def _check_last_line(path: Path, header: Header, rows: list[str]) -> None:
    """Reject a truncated file: its last line has no line break, and fewer cells than the complete ``rows``."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _MAX_LINE_LENGTH, 0))
        _, line_break, last_line = file.read().decode(errors="replace").rpartition("\n")
    if header.separator != " " and line_break and rows and _is_data_line(last_line):
        cell_counts = [len(_split_line(line, header.separator)) for line in [*rows[:20], last_line]]
        if cell_counts[-1] < len(header.names) <= min(cell_counts[:-1]):
            raise HostcastError(
                f"the last line is cut short, with {cell_counts[-1]} of {len(header.names)} cells: "
                "get a fresh copy, or end that line if it is complete"
            )


def _split_header(line: str, separator: str) -> list[str]:
    """Split a line into column names. Where rows are separated by whitespace, the names may have commas too."""
    line = re.sub(r"^\s*#+", "", line)
    if separator != " ":
        return _split_line(line, separator)
    return [word.strip('"').rstrip(",") for word in re.findall(r'"[^"]*"|\S+(?: [(\[][^\s)\]]*[)\]])?', line)]


def _parse_header(lines: list[str], index: int, separator: str, names: list[str]) -> Header:
    header_line = re.sub(r"^\s*#+", lambda prefix: " " * len(prefix[0]), lines[index])
    rule_index = next(
        (row for row in (index + 1, index + 2) if row < len(lines) and _HORIZONTAL_RULE.fullmatch(lines[row])), index
    )
    # VizieR writes a line of units and a horizontal rule below the column names. Others omit the rule.
    unit_cells = _split_line(lines[index + 1], separator) if index + 1 < len(lines) else []
    has_units = rule_index == index + 2 and not re.search(r"\d\.\d", lines[index + 1])
    has_units |= any(unit_cells) and all(map(_UNIT.fullmatch, unit_cells)) and rule_index != index + 1
    is_aligned = separator != " " or len(unit_cells) == len(names)
    units = {n: u.strip("()[]") for n, u in zip(names, unit_cells, strict=False)} if has_units and is_aligned else {}
    line_count = max(rule_index, index + 1) + 1 if has_units or rule_index == index + 1 else index + 1
    rows = [line for line in lines[line_count:-1] or lines[line_count:] if _is_data_line(line)]
    offsets, word_pattern = None, _WORD
    if separator == " ":
        misaligned_counts = {
            pattern: sum(len(re.findall(pattern, row)) != len(names) for row in rows)
            for pattern in (_WORD, _COMPOUND_WORD)
        }
        word_pattern = min(misaligned_counts, key=misaligned_counts.__getitem__)
        offsets = _find_column_offsets(header_line, rows) if misaligned_counts[word_pattern] else None
        # Alignment that leaves names joined is a coincidence, unless the names themselves have spaces.
        if offsets and len(offsets) < len(names) and misaligned_counts[word_pattern] <= len(rows) / 2:
            offsets = None
    if offsets:
        names = [header_line[start:stop].strip() for start, stop in zip(offsets, [*offsets[1:], None], strict=True)]
    matches = filter(None, map(_POSITION_COMMENT.match, lines[:index]))
    return Header(
        names=_make_names_unique(names),
        separator=separator,
        line_count=line_count,
        units=units,
        column_offsets=offsets,
        has_comments=any(line.startswith("#") and len(_split_line(line, separator)) != len(names) for line in lines),
        word_pattern=word_pattern,
        constants={match[1].replace(".", "").lower(): match[2] for match in matches},
    )


def _make_names_unique(names: list[str]) -> list[str]:
    """Append a number to empty and repeated names. A repeated name that hostcast reads is ambiguous."""
    name_counts, unique_names = Counter[str](), []
    for number, name in enumerate(names, 1):
        name_counts[name] += 1
        if name_counts[name] > 1 and count_known_columns([name]):
            raise HostcastError(f"the header has two columns named {name}: rename or drop one")
        unique_names.append(name if name and name_counts[name] == 1 else f"{name or 'column'}_{number}")
    return unique_names


def _find_column_offsets(header_line: str, rows: list[str]) -> list[int] | None:
    """Between each two column names, find the end of the widest run of spaces that all ``rows`` share."""
    width = max(map(len, [header_line, *rows]))
    padded = [line.ljust(width) for line in [header_line, *rows]]
    occupancy = "".join(" " if set(characters) == {" "} else "x" for characters in zip(*padded, strict=True))
    offsets = [0]
    for gap in re.finditer(r"(?<=\S) +(?=\S)", header_line):
        runs = list(re.compile(" +").finditer(occupancy, gap.start(), gap.end()))
        if runs:
            offsets.append(max(runs, key=lambda run: len(run[0])).end())
    return offsets if len(offsets) > 1 else None


def _is_data_line(line: str) -> bool:
    return bool(line.strip(" \t,;|")) and not line.lstrip().startswith("#") and not _HORIZONTAL_RULE.fullmatch(line)


def _split_line(line: str, separator: str) -> list[str]:
    if separator == " ":
        return [word.strip('"') for word in re.findall(_WORD, line)]
    reader = csv.reader([line[:_MAX_LINE_LENGTH].replace("\r", " ")], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(reader, [])]


def scan_text(path: Path, header: Header) -> pl.LazyFrame:
    """Scan the data rows of a text table, skipping blank rows and comments.

    Parameters
    ----------
    path : Path
        The file.
    header : Header
        From ``find_header``.

    Returns
    -------
    polars.LazyFrame
        The columns ``header.names`` as text, and a last column that is not blank in a misaligned row. Pass each
        collected batch to ``extract_row_errors``.
    """
    names = header.names
    overflow_column = max(names, key=len) + "_overflow"  # longer than every name, and so distinct
    if header.separator == " ":
        rows = _scan_whitespace_separated(path, header, overflow_column)
    else:
        rows = pl.scan_csv(
            path,
            has_header=False,
            separator=header.separator,
            skip_lines=header.line_count,
            schema=dict.fromkeys([*names, overflow_column], pl.String),
            missing_columns="insert",
            truncate_ragged_lines=True,
            raise_if_empty=False,
            glob=False,
        )
    if header.separator == "|":  # such tables pad their cells
        rows = rows.with_columns(pl.all().str.strip_chars())
    rows = rows.filter(_is_data_row(header))
    if constants := {name: pl.lit(value) for name, value in header.constants.items() if name not in names}:
        rows = rows.with_columns(**constants).select(pl.exclude(overflow_column), overflow_column)
    if {"host_status", "model_version"} <= set(names):  # undo the escaping of formulas in hostcast's own CSV
        rows = rows.with_columns(pl.col(pl.String).str.replace(f"^'({FORMULA})", "${1}"))
    return rows


def _is_data_row(header: Header) -> pl.Expr:
    """Exclude blank rows, comments, horizontal rules, and copies of the header between concatenated files."""
    column_count = len(header.names)
    first, second = (pl.nth(min(index, column_count - 1)).str.strip_chars().fill_null("") for index in (0, 1))
    # Rows that are blank in this many leading cells are taken as blank, which keeps the plan small in a wide table.
    others = (pl.nth(index).is_null() for index in range(2, min(column_count, _MAX_TESTED_CELL_COUNT)))
    is_blank = pl.all_horizontal(first == "", second == "", *others)
    # A name may start with "#" too, but then its row has other cells.
    is_comment = (
        first.str.starts_with("#") & ((second == "") | header.has_comments) & ~first.str.contains(r"^#\d{1,4}$")
    )
    is_rule = first.str.contains("^(---|```)") & second.str.contains("^(-{3,}|$)")
    is_header = (first == header.names[0]) & (second == header.names[min(1, column_count - 1)])
    return ~(is_blank | is_comment | is_header | is_rule)


def extract_row_errors(rows: pl.DataFrame) -> RowBatch:
    """Convert the last column of a scanned batch to row errors.

    Parameters
    ----------
    rows : polars.DataFrame
        Collected from ``scan_text``.

    Returns
    -------
    RowBatch
        The file's own columns, with ``MISALIGNED_ROW_ERROR`` in each misaligned row.
    """
    table, overflow = rows[:, :-1], rows.to_series(-1)
    if overflow.null_count() == len(overflow):
        return RowBatch(table)
    errors = pl.when(overflow.str.strip_chars() != "").then(pl.lit(MISALIGNED_ROW_ERROR))
    return RowBatch(table, pl.select(errors).to_series())


def _scan_whitespace_separated(path: Path, header: Header, overflow_column: str) -> pl.LazyFrame:
    line = pl.col("line")
    lines = pl.scan_lines(path, glob=False).slice(header.line_count).filter(~line.str.contains(r"^\s*(#|```|$)"))
    if offsets := header.column_offsets:
        bounds = zip(offsets, [*offsets[1:], 10**6], strict=True)
        cells = [line.str.slice(start, stop - start).str.strip_chars().replace("", None) for start, stop in bounds]
        is_misaligned = pl.any_horizontal(line.str.slice(start - 1, 2).str.contains(r"\S\S") for start in offsets[1:])
    else:
        lines = lines.select(words=line.str.extract_all(header.word_pattern))
        words = pl.col("words").list
        cells = [words.get(index, null_on_oob=True).str.strip_chars('" \t') for index in range(len(header.names))]
        is_misaligned = words.len() != len(header.names)
    return lines.select(
        *(cell.alias(name) for cell, name in zip(cells, header.names, strict=True)),
        pl.when(is_misaligned).then(pl.lit("misaligned")).alias(overflow_column),
    )


def infer_numeric_types(rows: pl.LazyFrame, names: list[str]) -> dict[str, pl.DataType]:
    """Find the text columns that can be cast to numbers without loss, such as of a leading zero.

    Parameters
    ----------
    rows : polars.LazyFrame
        From ``scan_text``. It is read once, in bounded memory.
    names : list of str
        The columns to test.

    Returns
    -------
    dict
        Maps each such column to Int64 or Float64.
    """
    checks = []
    for name in names:
        text = pl.col(name)
        is_integer = text.cast(pl.Int64, strict=False).cast(pl.String).eq_missing(text)
        is_float = text.cast(pl.Float64, strict=False).is_not_null() & ~text.str.contains(r"^[+-]?(0\d|\d{16,}$)")
        checks += [is_integer.all().alias(f"int {name}"), (text.is_null() | is_float).all().alias(f"float {name}")]
    results = rows.select(checks).collect(engine="streaming").row(0, named=True) if checks else {}
    return {
        name: pl.Int64() if results[f"int {name}"] else pl.Float64()
        for name in names
        if results[f"int {name}"] or results[f"float {name}"]
    }
