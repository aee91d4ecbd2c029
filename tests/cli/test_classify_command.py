"""The classify and associate commands: their messages, and that an error leaves an existing output intact."""

import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from factories import make_mixed_rows

EXAMPLE = Path(__file__).parents[2] / "examples" / "supernovae.csv"


@pytest.mark.parametrize("position", ["14:03:38.56 +54:18:42.0", "14 03 38.56 54 18 42.0", "210.91067, 54.31167"])
def test_at_option_explains_one_position(command, position):
    code, out, _ = command("classify", "--at", position, "--redshift", "0.0008")
    assert code == 0
    for phrase in ("Host: M101", "as given", "the odds", "What would sharpen it"):
        assert phrase in out


def test_summary_suggests_a_deeper_catalog(command):
    code, out, err = command("classify", EXAMPLE)
    assert (code, len(out.splitlines())) == (0, 10)
    assert "2 had no host" in err
    assert "--catalog" in err


def test_associate_lists_candidates(command):
    code, out, _ = command("associate", EXAMPLE)
    assert code == 0
    assert [line.split(",")[4:6] for line in out.splitlines() if "2014J" in line] == [
        ["1", "M82"],
        ["2", "M81"],
    ]


@pytest.mark.parametrize(
    ("content", "arguments", "expected"),
    [
        (None, [], "does not exist"),
        (b"colour,size\nred,1\n", [], "found no position"),
        (b"name,ra\na,1\n", [], "none for dec"),
        (b"ra,dec,ra\n1,2,3\n", [], "two columns named ra"),
        (b"name,ra,dec\na\0,1,2\n", [], "line 2 has a NUL"),
        (b"PAR1 and then nothing", [], "cut short"),
        (b"SIMPLE  =  T", [], "cut short"),
        (b"\x1f\x8b\x08\x00", [], "cut short"),
        (b"ra,dec\n1,2\n", ["-o", "in.csv"], "also an input"),
    ],
)
def test_invalid_file_error_is_one_line_with_the_path(command, tmp_path, content, arguments, expected):
    if content is not None:
        (tmp_path / "in.csv").write_bytes(content)
    message = command("classify", "in.csv", *arguments)[0]
    assert "in.csv" in message
    assert not message.startswith("hostcast: in.csv: in.csv")
    assert expected in message
    assert "\n" not in message


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--survey", "hubble"], "rubin-wfd"),
        (["--survey", "ztf", "--depth", "20"], "not both"),
        (["--depth", "nan"], "not a peak r magnitude"),
        (["--model", "mine"], "no model"),
        (["--workers", "0"], "workers=0"),
        (["--redshift", "0.1"], "goes with --at"),
        (["-o", "out.xlsx"], ".parquet"),
        (["-o", "nowhere/out.csv"], "cannot write"),
        (["--catalog", "nowhere.csv"], "does not exist"),
    ],
)
def test_invalid_option_is_rejected(command, arguments, expected):
    assert expected in command("classify", EXAMPLE, *arguments)[0]


def test_terminal_output_is_an_aligned_table(process):
    reader, terminal = pty.openpty()
    with process("classify", EXAMPLE, stdout=terminal, env=os.environ | {"COLUMNS": "120"}) as child:
        assert child.wait() == 0
    output = os.read(reader, 10_000).decode()
    os.close(reader)
    os.close(terminal)
    assert "SN 2023ixf" in output
    assert "," not in output


def test_classify_reads_stdin_and_exits_cleanly_on_a_closed_pipe(process):
    with process("classify", "-", stdin=subprocess.PIPE) as child:
        child.stdin.write(make_mixed_rows(5000).write_csv())
        child.stdin.close()
        assert child.stdout.readline().startswith("name,ra,dec,p_ia")
        child.stdout.close()
        assert (child.wait(), child.stderr.read()) == (0, "")


@pytest.mark.parametrize("suffix", ["csv", "parquet", "fits"])
def test_write_error_preserves_the_existing_output(tmp_path, suffix):
    make_mixed_rows(5000).write_parquet(tmp_path / "in.parquet")
    (tmp_path / f"out.{suffix}").write_text("earlier")
    # The child sets its own limit: preexec_fn would fork this process, in which JAX may have started threads.
    script = "import resource as r, hostcast.cli; r.setrlimit(r.RLIMIT_FSIZE, (50_000, 50_000)); hostcast.cli.main()"
    arguments = [sys.executable, "-c", script, "classify", "in.parquet", "-o", f"out.{suffix}"]
    err = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True).stderr
    assert err.startswith("hostcast: cannot write")
    assert err.count("\n") == 1
    assert (tmp_path / f"out.{suffix}").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_sigint_preserves_the_existing_output(process, tmp_path, suffix):
    make_mixed_rows(400_000).write_parquet(tmp_path / "in.parquet")
    (tmp_path / f"out.{suffix}").write_text("earlier")
    child = process("classify", "in.parquet", "-o", f"out.{suffix}")
    while not any(path.stat().st_size for path in tmp_path.glob(".*.part")) and child.poll() is None:
        time.sleep(0.01)
    child.send_signal(signal.SIGINT)
    assert child.communicate()[1] == "hostcast: interrupted; earlier files are unchanged\n"
    assert child.returncode == 130
    assert (tmp_path / f"out.{suffix}").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(("model", "is_advised"), [("default", True), ("splash", False)])
def test_summary_suggests_a_survey_only_if_the_model_uses_depth(command, model, is_advised):
    assert ("No survey was named" in command("classify", EXAMPLE, "--model", model)[2]) == is_advised


def test_version_option_imports_no_numerical_library():
    script = """
import atexit, sys
atexit.register(lambda: print(sorted({"numpy", "polars", "astropy"} & set(sys.modules))))
from hostcast.cli import run
run(["--version"])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()[-1] == "[]"
