"""Each type of file, and each layout and encoding of one, holds the same two rows."""

import bz2
import io
import json
import tracemalloc

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st

import hostcast
from hostcast.io.table_reader import read_rows, read_table
from hostcast.io.value_parsing import parse_numbers

ROWS = pl.DataFrame({"name": ["SN 2027a", "Müller"], "ra": [210.75, 10.5], "dec": [54.31, -0.25], "z": [0.001, 0.07]})
CSV, RECORDS = ROWS.write_csv(), ROWS.to_dicts()
SEXAGESIMAL = ["SN 2027a 14 03 00.0 +54 18 36.0", "Müller 00 42 00.0 -00 15 00.0"]


def format_with_astropy(file_format):
    table, output = Table(ROWS.to_dict(as_series=False), units={"ra": "deg", "dec": "deg"}), io.StringIO()
    table.write(output, format=file_format)
    return output.getvalue()


def format_workbook():
    with xlsxwriter.Workbook(output := io.BytesIO()) as workbook:
        workbook.add_worksheet("About").write("A1", "Targets for January")
        ROWS.write_excel(workbook, "Targets", position="B3")
    return output.getvalue()


FILES = {
    "Windows-1252": CSV.encode("cp1252"),
    "UTF-16": CSV.replace(",", "\t").encode("utf-16"),
    "bare carriage returns": CSV.replace("\n", "\r"),
    "bzip2": bz2.compress(CSV.encode()),
    "workbook": format_workbook(),
    "a quote for arcseconds": "name,ra,dec,z\nSN 2027a,14h03m00s,+54°18'36\",0.001\nMüller,10.5,-0.25,0.07\n",
    "a row of units": "name,ra,dec,z\n,h,deg,-\nSN 2027a,14.05,54.31,0.001\nMüller,0.7,-0.25,0.07\n",
    "concatenated": "".join(part.write_csv() for part in ROWS.iter_slices(1)),
    "a Markdown fence": f"```csv\n{CSV}```\n",
    "spaced angles": f"name ra dec z\n{SEXAGESIMAL[0]} 0.001\n{SEXAGESIMAL[1]} 0.07\n",
    "starlist": f"{SEXAGESIMAL[0]} 2000.0 z=0.001\n{SEXAGESIMAL[1]} 2000 rotmode=pa z=0.07\n",
    "starlist with a header": f"#name RA DEC epoch\n{SEXAGESIMAL[0]} 2000 z=0.001\n{SEXAGESIMAL[1]} 2000 # z=0.07\n",
    "VizieR": "_RAJ2000\t_DEJ2000\tSN\tRAJ2000\tDEJ2000\tz\ndeg\tdeg\t \th\td\t \n---\t---\t---\t---\t---\t---\n"
    "210.75\t54.31\tSN 2027a\t14 03\t54 18\t0.001\n10.5\t-0.25\tMüller\t00 42\t-00 15\t0.07\n",
    "LaTeX by hand": "\\begin{tabular}{lccc}\n\\toprule\nName & R.A. & Decl. & $z$ \\\\\n\\midrule\n"
    "SN~2027a & 14:03:00 & $+$54:18:36 & 0.001 \\\\\nMüller$^{a}$ & 10.5 & $-0.25$ & 0.07 \\\\\n\\end{tabular}\n",
    **{name: format_with_astropy(f"ascii.{name}") for name in ("mrt", "ipac", "latex", "aastex")},
    "JSON records": json.dumps(RECORDS, indent=1),
    "JSON with NaN": "\n".join(json.dumps(record | {"host_r": np.nan}) for record in RECORDS),
    "JSON under a key": json.dumps({"status": "ok", "data": {"total": 2, "items": RECORDS}}),
    "JSON by name": json.dumps({row["name"]: {key: row[key] for key in ("ra", "dec", "z")} for row in RECORDS}),
    "JSON columns": json.dumps(ROWS.to_dict(as_series=False)),
    "JSON rows": json.dumps([ROWS.columns, *ROWS.rows()]),
    **{f"pandas {name}": ROWS.to_pandas().to_json(orient=name) for name in ("columns", "split", "index", "table")},
}


@pytest.mark.parametrize("name", FILES)
def test_file_gives_the_same_rows(classifier, tmp_path, name):
    content = FILES[name]
    (tmp_path / "file").write_bytes(content if isinstance(content, bytes) else content.encode())
    result = classifier.classify(read_rows(tmp_path / "file"))
    assert result["name"].to_list() == ROWS["name"].to_list()
    assert result.select("ra", "dec", "redshift_used").to_numpy() == pytest.approx(ROWS.drop("name").to_numpy())


def test_large_json_lines_may_have_nan(tmp_path):
    (tmp_path / "in.jsonl").write_text(f"{json.dumps(RECORDS[0] | {'z': np.nan})}\n" * 3000)
    assert read_table(tmp_path / "in.jsonl")["z"].null_count() == 3000


def test_encoding_is_found_beyond_the_first_megabyte(tmp_path):
    (tmp_path / "in.csv").write_bytes(("name,ra,dec\n" + "a,1,2\n" * 200_000 + "Müller,1,2\n").encode("cp1252"))
    assert read_table(tmp_path / "in.csv")["name"][-1] == "Müller"


@given(st.text(st.characters(categories=("L", "S")), min_size=1, max_size=6))
def test_utf8_is_never_taken_for_another_encoding(tmp_path_factory, name):
    path = tmp_path_factory.getbasetemp() / "utf8.csv"
    path.write_text(f"ra,dec,name\n1,2,{name}\n", "utf-8")
    assert read_table(path)["name"][0] == name


def test_names_that_start_with_a_number_sign_are_rows(tmp_path):
    (tmp_path / "in.csv").write_text("# my list\nname,ra,dec,notes\n#1,1,2,\n#2,1,2,x\n# not this\n3,1,2,\n")
    assert read_table(tmp_path / "in.csv")["name"].to_list() == ["#1", "#2", "3"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [('name,ra,dec\na,1,2\n"b,1,2\nc,1,2\n', "line 3 opens a quote"), ('{"ra": 1,\n "dec" 2}', "line 2, column 8")],
)
def test_syntax_error_names_its_line(tmp_path, content, expected):
    (tmp_path / "file").write_text(content)
    with pytest.raises(hostcast.HostcastError, match=expected):
        read_table(tmp_path / "file")


def test_starlist_in_another_equinox_is_invalid_input(classifier, tmp_path):
    (tmp_path / "file").write_text(f"{SEXAGESIMAL[0]} 2000.0\n{SEXAGESIMAL[1]} 1950.0\n")
    assert classifier.classify(read_rows(tmp_path / "file"))["status"].to_list() == ["ok", "invalid_input"]


def test_text_in_a_column_named_photometry_is_no_light_curve(classifier):
    for text in ("[ZTF, ATLAS]", '["ZTF"]'):
        assert classifier.classify({"redshift": 0.1, "photometry": text})["evidence"][0] == "redshift"


@given(st.integers(1000, 10**9), st.sampled_from([",.", ".,", " ,", "'.", "\N{NO-BREAK SPACE},"]))
def test_digit_groups_match_python_formatting(integer, marks):
    text = f"{integer + 0.25:,.2f}".translate(str.maketrans(",.", marks))
    assert parse_numbers(pl.Series([text]))[0][0] == integer + 0.25


def test_python_memory_is_linear_in_columns(classifier, tmp_path):
    peak_bytes = []
    for column_count in (2500, 10_000):
        names = ",".join(f"c{index}" for index in range(column_count))
        (tmp_path / "in.csv").write_text(f"ra,dec,{names}\n" + f"1,2{',1.5' * column_count}\n" * 5)
        tracemalloc.start()
        table = read_table(tmp_path / "in.csv")
        peak_bytes.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert classifier.classify(table).select("status", "c9999").row(4) == ("ok", "1.5")
    assert peak_bytes[1] < 5 * peak_bytes[0]
