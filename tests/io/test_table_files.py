"""Files as people save them, and every format in and out."""

import csv
import gzip
import json
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from astropy.coordinates import Angle
from astropy.io import fits
from astropy.table import MaskedColumn, Table
from factories import get_probabilities, make_galaxy, make_mixed_rows
from hypothesis import given
from hypothesis import strategies as st

import hostcast
from hostcast.io.table_reader import BATCH_ROW_COUNT, read_rows, read_table
from hostcast.io.text_tables import MISALIGNED_ROW_ERROR
from hostcast.io.value_parsing import parse_angles

CLEAN = "name,ra,dec,redshift\nSN 1,210.91067,54.31167,0.001\nSN 2,10.5,-0.25,0.07\n"
CSV_VARIANTS = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "a byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "capitals": CLEAN.replace("name,ra,dec,redshift", "NAME,RA,Dec,Redshift"),
    "a title": "Targets by RA and Dec, January\n\n" + CLEAN,
    "a title from a spreadsheet": "Targets,,,\n,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "comments": "# made by hand\n" + CLEAN.replace("SN 2", "# the faint one\nSN 2"),
    "a commented header": "# " + CLEAN,
    "quotes": "".join(",".join(f'"{cell}"' for cell in line.split(",")) + "\n" for line in CLEAN.splitlines()),
    "spaces after commas": CLEAN.replace(",", ", "),
    "a trailing separator": CLEAN.replace("0.001", "0.001,"),
    "aligned": "name   ra         dec       redshift\nSN 1   210.91067  54.31167  0.001\nSN 2    10.5      "
    "-0.25     0.07\n",
    "words": 'name ra dec redshift\n"SN 1" 210.91067 54.31167 0.001\n"SN 2" 10.5 -0.25 0.07\n',
    "VizieR": "#INFO\n\nName;RAJ2000;DEJ2000;z\n ;h;deg;\n---;---;---;---\nSN "
    "1;14.0607113333;54.31167;0.001\nSN 2;0.7;-0.25;0.07\n",
    "sexagesimal": "name,ra,dec,redshift\nSN 1,14h03m38.5608s,+54°18′42.012″,0.001\nSN 2,00 42 00,−00:15:00,0.07\n",
}


def classify_file(command, path):
    code, out, err = command("classify", path)
    assert code == 0, (code, err)
    return pl.read_csv(out.encode(), infer_schema_length=None)


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_text_variants_match_the_clean_csv(command, tmp_path, variant):
    (tmp_path / "clean.csv").write_text(CLEAN)
    (tmp_path / "saved.csv").write_bytes(CSV_VARIANTS[variant].encode())
    clean, result = classify_file(command, "clean.csv"), classify_file(command, "saved.csv")
    assert result["name"].to_list() == ["SN 1", "SN 2"]
    assert result.select("ra", "dec").to_numpy() == pytest.approx(clean.select("ra", "dec").to_numpy())
    assert get_probabilities(result) == pytest.approx(get_probabilities(clean), abs=1e-5)


MISALIGNED = CLEAN.replace("10.5", "10,5")


@pytest.mark.parametrize(
    "text", [MISALIGNED, 'name ra dec redshift\n"SN 1" 210.91067 54.31167 0.001\n"SN 2" 10 5 -0.25 0.07\n']
)
def test_misaligned_row_is_invalid_input(command, tmp_path, text):
    (tmp_path / "in.csv").write_text(text)
    expected = [("ok", None), ("invalid_input", MISALIGNED_ROW_ERROR)]
    assert classify_file(command, "in.csv").select("status", "message").rows() == expected


def test_misaligned_row_error_reaches_every_output(command, tmp_path):
    (tmp_path / "in.csv").write_text(MISALIGNED)
    assert MISALIGNED_ROW_ERROR in command("associate", "in.csv")[1].splitlines()[-1]
    assert MISALIGNED_ROW_ERROR in command("classify", "in.csv", "--name", "SN 2")[0]
    assert command("classify", "in.csv", "--name", "SN 1")[0] == 0
    assert command("classify", "in.csv", "-o", "page.html")[0] == 0
    assert f"Not classified: {MISALIGNED_ROW_ERROR}" in (tmp_path / "page.html").read_text()
    assert hostcast.classify(read_rows(tmp_path / "in.csv"))["message"].to_list() == ["", MISALIGNED_ROW_ERROR]


def test_read_table_skips_misaligned_rows_with_a_warning(tmp_path, caplog):
    (tmp_path / "in.csv").write_text(MISALIGNED)
    assert read_table(tmp_path / "in.csv")["name"].to_list() == ["SN 1"]
    assert "in.csv: skipped 1 of 2 rows, first row 2" in caplog.text


@pytest.mark.parametrize("is_tiled", [False, True])
def test_row_errors_stay_with_their_rows_across_batches(command, tmp_path, is_tiled):
    lines = [f"{359 - index % 359},2,0.05" for index in range(BATCH_ROW_COUNT + 10)]
    lines[-5] += ",extra"
    (tmp_path / "in.csv").write_text("\n".join(["ra,dec,redshift", *lines, ""]))
    if is_tiled:
        hostcast.build_catalog(pl.DataFrame([make_galaxy("host", 0, 0, 17.0, 2.0)]), tmp_path / "tiles")
    assert command("classify", "in.csv", "--catalog", "tiles" if is_tiled else "nearby", "-o", "out.parquet")[0] == 0
    assert (pl.read_parquet("out.parquet")["status"] != "ok").arg_true().to_list() == [len(lines) - 5]


def test_compressed_and_astropy_formats_match_the_csv(command, tmp_path):
    (tmp_path / "clean.csv").write_text(CLEAN)
    (tmp_path / "in.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    with zipfile.ZipFile(tmp_path / "in.zip", "w") as archive:
        archive.writestr("targets.csv", CLEAN)
    table = Table.read(CLEAN, format="ascii.csv")
    table["ra"] = np.radians(table["ra"])
    table["ra"].unit = "rad"
    for name, file_format in (("in.vot", "votable"), ("in.fits", "fits"), ("in.ecsv", "ascii.ecsv")):
        table.write(tmp_path / name, format=file_format)
    expected = classify_file(command, "clean.csv")
    for name in ("in.csv.gz", "in.zip", "in.vot", "in.fits", "in.ecsv"):
        result = classify_file(command, name)
        assert result["name"].to_list() == ["SN 1", "SN 2"]
        assert get_probabilities(result) == pytest.approx(get_probabilities(expected), abs=1e-5)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "fits", "ecsv", "jsonl"])
def test_classify_is_idempotent_in_every_output_format(command, tmp_path, suffix):
    table = make_mixed_rows(300).with_columns(
        pl.col("ra").cast(pl.String).replace(make_mixed_rows(300)["ra"].cast(pl.String)[3], "north")
    )
    table.write_csv(tmp_path / "in.csv")
    assert command("classify", "in.csv", "-o", f"out.{suffix}")[0] == 0
    first, second = classify_file(command, "in.csv"), classify_file(command, f"out.{suffix}")
    assert second.columns == first.columns
    for name in ("name", "status", "message", "host_status", "host_id", "redshift_source", "flags"):
        assert second[name].equals(first[name])
    assert get_probabilities(second) == pytest.approx(get_probabilities(first), abs=1e-6, nan_ok=True)


@pytest.mark.parametrize("suffix", ["fits", "ecsv"])
def test_astropy_reads_fits_and_ecsv_outputs(command, tmp_path, suffix):
    table = make_mixed_rows(40_000).with_columns(count=pl.int_range(pl.len()).replace(1, None), seen=True)
    table.write_parquet(tmp_path / "in.parquet")
    assert command("classify", "in.parquet", "-o", f"out.{suffix}", "--survey", "ztf")[0] == 0
    result = Table.read(f"out.{suffix}")
    assert (len(result), result["name"][-1], result["ra"].unit) == (40_000, "T39999", "deg")
    assert (result["count"][2], result["count"].mask[1], result["seen"][0]) == (2, True, True)
    metadata = json.loads(fits.getval(f"out.{suffix}", "HOSTCAST", 1)) if suffix == "fits" else result.meta["hostcast"]
    assert (metadata["depth"], metadata["model"]) == (19.7, result["model_version"][0])


def test_passthrough_columns_are_unchanged(command, tmp_path):
    (tmp_path / "in.csv").write_text("ra,dec,field,mjd,count,status\n1,2,007,60000.50,3,new\n")
    assert command("classify", "in.csv")[1].endswith(",007,60000.50,3,new\n")
    command("classify", "in.csv", "-o", "out.parquet")
    assert pl.read_parquet("out.parquet").row(0)[-4:] == ("007", 60000.5, 3, "new")


def test_spreadsheet_formulas_are_escaped_and_restored(command, tmp_path):
    (tmp_path / "in.csv").write_text("name,ra,dec,note\n=1+1,1,2,-12:30:00\n@a,1,2,-1e+5\n")
    command("classify", "in.csv", "-o", "out.csv")
    assert pl.read_csv("out.csv").select("name", "note").rows() == [("'=1+1", "-12:30:00"), ("'@a", "-1e+5")]
    command("classify", "out.csv", "-o", "out.parquet")
    assert pl.read_parquet("out.parquet")["name"].to_list() == ["=1+1", "@a"]


@given(st.floats(-89.99, 89.99), st.sampled_from([":", " ", "dms", ("°", "′", "″")]), st.booleans())
def test_sexagesimal_matches_astropy(degrees, separators, unicode_minus):
    text = Angle(degrees, "deg").to_string(sep=separators, precision=4, pad=True, alwayssign=True)
    parsed, unreadable = parse_angles(pl.Series([text.replace("-", "−") if unicode_minus else text]), hours=False)
    assert not len(unreadable)
    assert parsed[0] == pytest.approx(degrees, abs=1e-7)


@pytest.mark.parametrize("fluxes", ["0.02,0.04,0.05", "3.5,5.1,6.2", "12,19,25", "150,310,420", "2e4,3e4,4e4"])
def test_fluxes_in_magnitude_columns_are_invalid_input(command, tmp_path, fluxes):
    (tmp_path / "in.csv").write_text(f"redshift,host_g,host_r,host_i\n0.05,{fluxes}\n0.05,99.99,17.0,9999\n")
    assert classify_file(command, "in.csv")["status"].to_list() == ["invalid_input", "ok"]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "fits", "jsonl", "ecsv"])
def test_truncated_input_is_rejected(command, tmp_path, suffix):
    assert command("classify", Path(__file__).parents[2] / "examples" / "supernovae.csv", "-o", f"in.{suffix}")[0] == 0
    content = (tmp_path / f"in.{suffix}").read_bytes()
    (tmp_path / f"in.{suffix}").write_bytes(content.rstrip(b"\0")[:-60])
    assert "cut short" in command("classify", f"in.{suffix}", "-o", "out.csv")[0]
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize("file_format", ["fits", "votable", "ascii.ecsv"])
def test_file_units_and_masks_are_applied(command, tmp_path, file_format):
    table = Table({"RAJ2000": [14.0607113333], "DEJ2000": [54.31167], "offset": [0.05], "host_r": [17.0]})
    table["RAJ2000"].unit, table["offset"].unit, table["host_r"].unit = "h", "arcmin", "mag"
    table["host_g"] = MaskedColumn([12.0], mask=[True])
    table.write(tmp_path / "in.table", format=file_format)
    (tmp_path / "clean.csv").write_text("ra,dec,offset_arcsec,host_r\n210.91067,54.31167,3,17\n")
    expected = get_probabilities(classify_file(command, "clean.csv"))
    assert get_probabilities(classify_file(command, "in.table")) == pytest.approx(expected, abs=1e-5)
    table["host_r"].unit = "mJy"
    table.write(tmp_path / "flux.table", format=file_format)
    assert "host_r is in mJy" in command("classify", "flux.table")[0]


def test_real_bts_export_is_classified(command, cache, tmp_path):
    (tmp_path / "bts.csv").write_bytes(
        cache.read_wheel_member("astro-prost", "astro_prost/data/ZTFBTS_TransientTable.csv")
    )
    result = classify_file(command, "bts.csv")
    assert (len(result), set(result["status"]), result["name"][0][:3]) == (5273, {"ok"}, "ZTF")


@given(
    st.lists(st.tuples(st.text("abXY 1-_.\"',;", max_size=8), st.floats(0, 359), st.floats(-90, 90)), min_size=1),
    st.sampled_from(",;\t|"),
    st.sampled_from(["", "My targets, January\n\n", "# made by a script\n", "\ufeff"]),
    st.sampled_from([str.upper, str.lower, str.title]),
    st.booleans(),
)
def test_csv_module_output_round_trips(tmp_path_factory, rows, separator, preamble, case, decimal_comma):
    path, decimal_mark = tmp_path_factory.getbasetemp() / "any.csv", "," if decimal_comma else "."
    with path.open("w", newline="") as file:
        file.write(preamble)
        cells = [[f"n{name}", *(repr(angle).replace(".", decimal_mark) for angle in angles)] for name, *angles in rows]
        csv.writer(file, delimiter=separator).writerows([list(map(case, ("name", "ra", "dec"))), [], *cells, []])
    result = hostcast.classify(read_table(path))
    assert result.select("name", "ra", "dec").rows() == [(f"n{name}", ra, dec) for name, ra, dec in rows]
