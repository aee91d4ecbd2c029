"""Mock HTTP servers on the loopback interface: a generic one, and the Legacy Surveys and Pan-STARRS."""

import re
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import polars as pl

TAP_ERROR = b'<?xml version="1.0"?>\n<VOTABLE><RESOURCE><INFO name="QUERY_STATUS" value="ERROR"/></RESOURCE></VOTABLE>'


@contextmanager
def serve_handler(handler):
    """Serve requests with the class ``handler`` in a thread, and yield the base URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.block_on_close = False
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def start_mock_server(get_response):
    """Serve ``get_response(path, fields, headers)``, which returns a body or ``(status, body, headers)``."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url, form = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
            response = get_response(url.path, dict(parse_qsl(url.query or form.decode())), self.headers)
            status, body, headers = response if isinstance(response, tuple) else (200, response, {})
            with suppress(ConnectionError):
                self.send_response(status)
                for name, value in (headers | {"Content-Length": len(body)}).items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    return serve_handler(Handler)


def is_in_cone(ra_column, dec_column, ra, dec, radius_deg):
    east = ((pl.col(ra_column) - ra + 180) % 360 - 180) * np.cos(np.radians(dec))
    return east**2 + (pl.col(dec_column) - dec) ** 2 < radius_deg**2


class SkyServices:
    """A mock of Data Lab's TAP service and MAST's stack table, for ``start_mock_server``.

    ``failures`` maps "tap" or "stack" to the responses to send before the service recovers. None simulates a
    timeout.
    """

    def __init__(self):
        self.legacy, self.stack = make_legacy_table([]), make_stack_table([])
        self.failures, self.requests, self.active_requests, self.max_concurrency = {}, [], [], 0

    def __call__(self, path, fields, _):
        service = "tap" if path == "/tap/sync" else "stack"
        self.requests.append((service, fields))
        self.active_requests.append(service)
        self.max_concurrency = max(self.max_concurrency, self.active_requests.count(service))
        time.sleep(0.01)
        self.active_requests.remove(service)
        if self.failures.get(service):
            return self.failures[service].pop() or time.sleep(2) or b""
        return self._query_tap(fields["QUERY"]) if service == "tap" else self._query_stack(path, fields)

    def _query_tap(self, query):
        """Execute the ADQL ``query`` as SQL, after translating TOP to LIMIT, and Data Lab's cone to a filter."""
        cone = re.search(r" WHERE 't' = q3c_radial_query\(t.ra, t.dec, (\S+), (\S+), (\S+)\)$", query)
        query = query[: cone.start()]
        top = re.match(r"SELECT TOP (\d+) ", query)
        query = f"SELECT {query[top.end() :]} LIMIT {top[1]}"
        redshifts = ["z_spec", "z_phot_median", "z_phot_std"]
        tractor = self.legacy.drop(redshifts).filter(is_in_cone("ra", "dec", *map(float, cone.groups())))
        if "ls_dr9" in query:
            tractor = tractor.drop("flux_i", "flux_ivar_i")
        tables = {"tractor": tractor, "photo_z": self.legacy.select("ls_id", *redshifts).drop_nulls("z_phot_median")}
        try:
            return pl.SQLContext(tables).execute(re.sub(r"ls_dr\d+\.", "", query), eager=True).write_csv().encode()
        except pl.exceptions.PolarsError:
            return TAP_ERROR

    def _query_stack(self, path, fields):
        assert path == "/dr2/stack.csv"
        cone = (float(fields[name]) for name in ("ra", "dec", "radius"))
        rows = self.stack.filter(is_in_cone("raMean", "decMean", *cone)).sort("objID").head(int(fields["pagesize"]))
        text = rows.select(fields["columns"].strip("[]").split(",")).write_csv(line_terminator="\r\n")
        return text.encode() if len(rows) else b""


def make_legacy_table(galaxies):
    """Convert results of ``factories.make_galaxy`` to simulated rows with Data Lab's columns."""
    float_columns = [
        "ra",
        "dec",
        "ebv",
        "parallax",
        "parallax_ivar",
        "shape_r",
        "shape_e1",
        "shape_e2",
        "z_spec",
        "z_phot_median",
        "z_phot_std",
    ]
    float_columns += [f"flux_{kind}{band}" for band in "griz" for kind in ("", "ivar_")]
    rows = [
        dict.fromkeys(float_columns, 0.0)
        | {"ls_id": 10995000000000001 + index, "release": 10000, "brick_primary": 1, "ra": row["ra"], "dec": row["dec"]}
        | {"type": "EXP" if row["radius_arcsec"] else "PSF", "shape_r": row["radius_arcsec"], "z_spec": -99.0}
        | {"z_phot_median": row.get("redshift"), "z_phot_std": 0.02}
        | {f"flux_{b}": 10 ** (0.4 * (22.5 - row["r"] - color)) for b, color in (("g", 0.6), ("r", 0), ("z", -0.4))}
        | {f"flux_ivar_{band}": 300.0 for band in "grz"}
        for index, row in enumerate(galaxies)
    ]
    integer_columns = dict.fromkeys(("ls_id", "release", "brick_primary"), pl.Int64)
    return pl.DataFrame(rows, integer_columns | dict.fromkeys(float_columns, pl.Float64) | {"type": pl.String})


def make_stack_table(galaxies):
    """Convert results of ``factories.make_galaxy`` to simulated rows with the columns of MAST's stack table."""
    rows = [
        {"objID": 132001500000000001 + index, "primaryDetection": row.get("primary", 1)}
        | {f"{axis}{kind}": row[axis] for axis in ("ra", "dec") for kind in ("Mean", "Stack")}
        | {
            name: value
            for band, color in zip("grizy", (0.6, 0, -0.3, -0.4, -0.5), strict=True)
            for name, value in {
                f"{band}KronMag": row["r"] + color + 0.12,
                f"{band}KronMagErr": 0.02,
                f"{band}PSFMag": row["r"] + color + 0.12 + min(row["radius_arcsec"], 2),
                f"{band}KronRad": 3.5 * row["radius_arcsec"] or -999.0,
            }.items()
        }
        for index, row in enumerate(galaxies or [{"ra": 0.0, "dec": -80.0, "r": 20.0, "radius_arcsec": 1.0}])
    ]
    return pl.DataFrame(rows, infer_schema_length=None)
