"""Write one simulated transient in each declared format, from the formats' own definitions."""

import json
from dataclasses import dataclass

import numpy as np
import polars as pl
from astropy.coordinates import Angle
from astropy.io import fits
from astropy.table import Table

NAME = "ZTF27aaaaaab"


@dataclass(frozen=True)
class Transient:
    ra: float
    dec: float
    redshift: float
    peak_mag: float

    @property
    def row(self):
        return {"name": NAME, "ra": self.ra, "dec": self.dec, "redshift": self.redshift}

    @property
    def points(self):
        days = np.repeat([-12.0, -8, -4, 0, 5, 11, 18, 26], 2) + np.tile([0, 0.03], 8)
        mag = self.peak_mag + np.where(days < 0, 0.009 * days**2, 0.055 * days)
        return pl.DataFrame({"mjd": 61_000.25 + days, "band": ["g", "r"] * 8, "mag": mag, "mag_err": 0.05})

    def format_position(self, separator):
        options = {"sep": separator, "precision": 4, "pad": True}
        ra = Angle(self.ra, "deg").to_string("hourangle", **options)
        return str(ra), str(Angle(self.dec, "deg").to_string(alwayssign=True, **options))


MJD, BAND, MAG, MAG_ERR = (pl.col(name) for name in ("mjd", "band", "mag", "mag_err"))
JD, FID = MJD + 2_400_000.5, BAND.replace_strict({"g": 1, "r": 2})


def select_flux(flux_name, error_name, zero_point):
    flux = 10 ** (0.4 * (zero_point - MAG))
    return {flux_name: flux, error_name: flux * MAG_ERR * np.log(10) / 2.5}


def add_prefix(prefix, columns):
    return {prefix + name: value for name, value in columns.items()}


ZTF_COLUMNS = {"fid": FID, "magpsf": MAG, "sigmapsf": MAG_ERR, "isdiffpos": pl.lit("t")}
RUBIN_COLUMNS = {"midpointMjdTai": MJD, "band": BAND, **select_flux("psfFlux", "psfFluxErr", 31.4)}
#: The columns of each format that has one row per observation.
PHOTOMETRY_COLUMNS = {
    "light-curve": {"mjd": MJD, "band": BAND, "mag": MAG, "mag_err": MAG_ERR},
    "ztf-forced": {"filter": "ZTF_" + BAND, "zpdiff": 26.2, "jd": JD, "procstatus": 0}
    | select_flux("forcediffimflux", "forcediffimfluxunc", 26.2),
    "atlas-forced": {"###MJD": MJD, "m": MAG, "dm": MAG_ERR, "F": BAND, "err": 0, "y": 17.0}
    | select_flux("uJy", "duJy", 23.9),
    "fink-ztf": add_prefix("i:", {"objectId": pl.lit(NAME), "jd": JD} | ZTF_COLUMNS) | {"d:tag": pl.lit("valid")},
    "fink-rubin": add_prefix("r:", RUBIN_COLUMNS),
    "rubin": RUBIN_COLUMNS | {"psfFlux": 9e4} | select_flux("psfDiffFlux", "psfDiffFluxErr", 31.4),
    "lasair-photometry": {"MJD": MJD, "filter": BAND, "unforced_mag": MAG, "unforced_mag_error": MAG_ERR}
    | {"unforced_mag_status": pl.lit("positive"), "forced_ujy": None, "forced_ujy_error": None},
    "alerce": {"mjd": MJD, "magpsf_corr": 15.0, "sigmapsf_corr": 1.0} | ZTF_COLUMNS,
    "skyportal": {"id": pl.int_range(pl.len()), "mjd": MJD, "filter": "ztf" + BAND, "limiting_mag": 20.5}
    | {"instrument_name": pl.lit("ZTF")}
    | select_flux("flux", "fluxerr", 23.9),
    "plasticc": {"object_id": pl.lit(NAME), "mjd": MJD, "passband": FID, "detected": 0}
    | select_flux("flux", "flux_err", 27.5),
}


def build_list_rows(transient):
    """Build the row of each format that has one row per transient."""
    (ra, dec), row, redshift = transient.format_position(":"), transient.row, transient.redshift
    return {
        "table": row,
        "tns-search": {"ID": 7, "Name": NAME, "RA": ra, "DEC": dec, "Obj. Type": "", "Redshift": None}
        | {"Host Redshift": redshift},
        "tns": {"objid": 7, "name_prefix": "AT", "name": NAME, "ra": row["ra"], "declination": row["dec"]}
        | {"redshift": redshift, "type": ""},
        "bts": {"ZTFID": NAME, "IAUID": "SN2027b", "RA": ra, "Dec": dec, "peakt": 3000.0, "peakfilt": "g"}
        | {"peakmag": 18.0, "redshift": redshift, "hostabs": -20.0},
        "rubin-objects": {"diaObjectId": NAME, "ra": row["ra"], "dec": row["dec"], "redshift": redshift},
        "lasair-query": {"objectId": NAME, "ramean": row["ra"], "decmean": row["dec"], "gmag": 18.0, "rmag": 18.1}
        | {"z": redshift},
        "ztf-alert-fields": row | {"sgscore1": 0.5, "distpsnr1": 12.0, "srmag1": 21.0, "neargaia": -999},
    }


def build_records(transient):
    """Build the record of each nested format."""
    position, points = {"ra": transient.ra, "dec": transient.dec}, transient.points
    ztf = [point | position for point in points.select(jd=JD, **ZTF_COLUMNS).to_dicts()]
    rubin = [point | position for point in points.select(**RUBIN_COLUMNS).to_dicts()]
    (ra, dec), text_points = transient.format_position(":"), points.cast(pl.String)
    osc = text_points.select(time=MJD, band=BAND, magnitude=MAG, e_magnitude=MAG_ERR).to_dicts()
    model_point = osc[0] | {"magnitude": "12.0", "realization": "1"}
    return {
        "lasair-object": {"objectId": NAME, "candidates": ztf, "TNS": {"z": transient.redshift}, "sherlock": {}},
        "lasair-rubin-object": {"diaObjectId": NAME, "diaObject": position, "diaSourcesList": rubin},
        "rubin-alerts": {"diaSource": rubin[-1], "prvDiaSources": rubin[:-1], "diaObject": {"diaObjectId": NAME}},
        "ztf-alerts": {"objectId": NAME, "candid": 5, "candidate": ztf[-1], "prv_candidates": ztf[:-1]},
        "osc": {
            NAME: {"name": NAME, "ra": [{"value": ra}], "dec": [{"value": dec}], "photometry": [*osc, model_point]}
            | {"redshift": [{"value": str(transient.redshift)}]}
        },
    }


def format_snana(transient, header="", zero_point=27.5, bands=BAND, survey="SIM"):
    points = transient.points.select(MJD, bands, **select_flux("flux", "error", zero_point))
    return (
        f"SURVEY: {survey}\nSNID: {NAME}\nRA: {transient.ra} deg\nDECL: {transient.dec} deg\n"
        f"REDSHIFT_HELIO: {transient.redshift} +- 0.0001\n{header}\nVARLIST: MJD FLT FLUXCAL FLUXCALERR\n"
        + "".join(f"OBS: {' '.join(map(str, row))}\n" for row in points.rows())
    )


def write_snana_fits(transient, head_path, photometry_path):
    points = transient.points.select(MJD=MJD, BAND=BAND, **select_flux("FLUXCAL", "FLUXCALERR", 31.4))
    head = {"SNID": NAME, "RA": transient.ra, "DEC": transient.dec, "REDSHIFT_HELIO": transient.redshift}
    head |= {"PTROBS_MIN": 1, "PTROBS_MAX": len(points), "HOSTGAL_MAG_g": -9.0, "HOSTGAL_MAG_G": -9.0}
    primary = fits.PrimaryHDU(header=fits.Header({"SURVEY": "SIM", "HIERARCH ZP_FLUXCAL": 31.4}))
    for path, table in ((head_path, Table([head])), (photometry_path, Table(points.to_dict(as_series=False)))):
        fits.HDUList([primary, fits.table_to_hdu(table)]).writeto(path, overwrite=True)


def write_every_format(transient, directory):
    """Write the files, and map each format's name to the arguments with which ``classify`` reads them."""
    arguments = {}
    for name, row in build_list_rows(transient).items():
        pl.DataFrame([row]).write_csv(directory / f"{name}.csv")
        arguments[name] = [directory / f"{name}.csv", "--light-curves", directory / "light-curve.csv"]
    for name, columns in PHOTOMETRY_COLUMNS.items():
        transient.points.select(**columns).write_csv(directory / f"{name}.csv")
        arguments[name] = [directory / "table.csv", "--light-curves", directory / f"{name}.csv"]
    for name, record in build_records(transient).items():
        path = directory / f"{name}.data"
        pl.DataFrame([record]).write_parquet(path) if "alerts" in name else path.write_text(json.dumps(record))
        has_redshift = name in ("lasair-object", "osc")
        arguments[name] = [path] if has_redshift else [directory / "table.csv", "--light-curves", path]
    (directory / "snana.dat").write_text(format_snana(transient, "ZP_FLUXCAL: 31.4", 31.4))
    write_snana_fits(transient, directory / "sim_head.fits", directory / "sim_phot.fits")
    position = " ".join(transient.format_position(" "))
    (directory / "starlist").write_text(f"{NAME:<15} {position} 2000.0 z={transient.redshift}\n")
    return arguments | {
        "snana": [directory / "snana.dat"],
        "SNANA FITS": [directory / "sim_head.fits"],
        "starlist": [directory / "starlist", "--light-curves", directory / "light-curve.csv"],
    }
