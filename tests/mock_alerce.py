"""A mock of ALeRCE's two light-curve APIs, with simulated photometry in the fields of the broker's source."""

import json
import re
import time

import pytest
from mock_servers import start_mock_server

ZTF_NAME, RUBIN_ID = "ZTF27aaaaaab", "170587106692825120"
RUBIN_BANDS = {"6": "u", "1": "g", "2": "r", "3": "i", "4": "z", "5": "y"}
M101_POSITION = (210.91067, 54.31167)


def make_ztf_response(position=M101_POSITION, first_mjd=61404.4):
    """Two limits, and a rise of 0.3 mag a night from magnitude 18, in g and then r."""
    common = {"tid": "ztf", "pid": 1, "diffmaglim": 20.3, "isdiffpos": 1, "magpsf_corr": None, "rb": 0.9}
    detections = [
        common
        | {"mjd": first_mjd + night + 0.03 * fid, "candid": f"{night}{fid}", "fid": fid, "corrected": False}
        | {"magpsf": 18 - 0.3 * night, "sigmapsf": 0.05, "ra": position[0], "dec": position[1]}
        for night in range(4)
        for fid in (1, 2)
    ]
    limits = [{"tid": "ztf", "mjd": first_mjd - days, "fid": 1, "diffmaglim": 20.5} for days in (4, 2)]
    return {"detections": detections, "non_detections": limits}


def make_rubin_response(position=(150.0, 2.0), first_mjd=61403.3):
    """Forced photometry in u on five nights, of which the last three are detections. 3631 nJy is magnitude 22.5."""
    forced = [
        {"oid": int(RUBIN_ID), "measurement_id": index, "mjd": first_mjd + 2 * (index - 2), "band": 6}
        | {"band_map": RUBIN_BANDS, "psfFlux": flux, "psfFluxErr": 100.0, "scienceFlux": 9e4, "scienceFluxErr": 90.0}
        | {"ra": position[0], "dec": position[1]}
        for index, flux in enumerate([-80.0, 50.0, 1500.0, 2800.0, 3631.0])
    ]
    return {"detections": forced[2:], "non_detections": [], "forced_photometry": forced}


class MockAlerce:
    """Serves ``responses`` by object id: a dict as JSON, a body, ``(status, body, headers)``, or None to time out."""

    def __init__(self):
        self.responses = {ZTF_NAME: make_ztf_response(), RUBIN_ID: make_rubin_response()}
        self.requested_ids = []

    def __call__(self, path, fields, _):
        if match := re.fullmatch(r"/ztf/v1/objects/(\w+)/lightcurve", path):
            object_id, not_found = match[1], (404, b'{"message": "Object not found"}', {})
        elif path == "/lightcurve_api/lightcurve" and fields.get("survey_id") == "lsst":
            object_id, not_found = fields["oid"], {"detections": [], "non_detections": [], "forced_photometry": []}
        else:
            return 400, b'{"detail": "Invalid request"}', {}
        self.requested_ids.append(object_id)
        response = self.responses.get(object_id, not_found)
        if response is None:
            time.sleep(1.5)
        return json.dumps(response).encode() if isinstance(response, dict) else response or b""


@pytest.fixture(name="alerce")
def serve_alerce(monkeypatch, tmp_path):
    """A ``MockAlerce`` on loopback, which both base URLs point to, and an empty cache."""
    with start_mock_server(mock := MockAlerce()) as url:
        for name in ("HOSTCAST_ALERCE_ZTF_URL", "HOSTCAST_ALERCE_RUBIN_URL"):
            monkeypatch.setenv(name, url)
        monkeypatch.setenv("HOSTCAST_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("HOSTCAST_TIMEOUT_SECONDS", "1")
        yield mock
