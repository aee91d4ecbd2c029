"""The public data behind the bundled catalog and models, and the cache that stores it."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pooch

from hostcast.errors import HostcastError

MANIFEST_PATH = Path(__file__).with_name("sources.csv")
_DERIVED_ORIGIN, _PIP_PREFIX = "derived", "pip:"
_BTS_TABLE_PREFIX = "light_curves/ZTF_BTS"
_DOWNLOAD_THREAD_COUNT = 4


@dataclass(frozen=True)
class DataSource:
    """One file of the manifest.

    Attributes
    ----------
    name : str
        Path relative to the cache directory.
    sha256 : str
        Expected checksum, in hexadecimal.
    origin : str
        A pinned URL, ``pip:NAME==VERSION``, or ``derived`` for a file that cannot be downloaded. A URL that ends in
        a slash is a directory of ZTF light curves, which the cache concatenates into one table.
    """

    name: str
    sha256: str
    origin: str

    @property
    def is_directory(self) -> bool:
        """Whether ``origin`` is a directory of light curves."""
        return self.origin.endswith("/")


class DataCache:
    """A directory of source files that are verified by checksum.

    Parameters
    ----------
    directory : Path, optional
        Defaults to ``$HOSTCAST_DATA``, or else to the user's cache directory.
    sources : list of DataSource, optional
        Defaults to the rows of ``MANIFEST_PATH``.
    """

    def __init__(self, directory: Path | None = None, sources: list[DataSource] | None = None) -> None:
        self.directory = directory or Path(os.environ.get("HOSTCAST_DATA") or pooch.os_cache("hostcast"))
        sources = sources or [DataSource(*row) for row in pl.read_csv(MANIFEST_PATH).iter_rows()]
        self.sources = {source.name: source for source in sources}

    def has_file(self, name: str) -> bool:
        """Check whether a source is cached.

        Parameters
        ----------
        name : str
            A key of ``sources``.

        Returns
        -------
        bool
            True if the file exists and has the expected checksum.
        """
        return _compute_sha256(self.directory / name) == self.sources[name].sha256

    def get_path(self, name: str) -> Path:
        """Get the path of a cached source, after verifying its checksum.

        Parameters
        ----------
        name : str
            A key of ``sources``.

        Returns
        -------
        Path

        Raises
        ------
        HostcastError
            If the file is missing or has another checksum.
        """
        if not self.has_file(name):
            raise HostcastError(
                f"{name} is missing from {self.directory}, or fails its checksum: run  hostcast data  to fetch it"
            )
        return self.directory / name

    def read_wheel_member(self, package: str, member: str) -> bytes:
        """Read a file from a cached wheel.

        Parameters
        ----------
        package : str
            Distribution name, as in the source's ``origin``.
        member : str
            Path inside the wheel.

        Returns
        -------
        bytes
        """
        prefix = f"{_PIP_PREFIX}{package}=="
        (name,) = [source.name for source in self.sources.values() if source.origin.startswith(prefix)]
        with zipfile.ZipFile(self.get_path(name)) as wheel:
            return wheel.read(member)

    def fetch_sources(self, local_directory: Path | None = None) -> Iterator[tuple[DataSource, bool]]:
        """Copy or download every source that is not yet cached.

        Parameters
        ----------
        local_directory : Path, optional
            Files in this directory are copied instead of downloaded.

        Yields
        ------
        source : DataSource
        is_cached : bool
            False only for a ``derived`` source without a local copy.

        Raises
        ------
        HostcastError
            If ``local_directory`` is not a directory, a download fails, or a checksum differs.
        """
        if local_directory is not None and not local_directory.is_dir():
            raise HostcastError(f"--from {local_directory} is not a directory")
        with ThreadPoolExecutor(_DOWNLOAD_THREAD_COUNT) as executor:
            # Directories are fetched last, because the BTS tables among the files list their contents.
            for is_directory in (False, True):
                sources = [source for source in self.sources.values() if source.is_directory == is_directory]
                results = executor.map(lambda source: self._fetch_source(source, local_directory), sources)
                yield from zip(sources, results, strict=True)

    def _fetch_source(self, source: DataSource, local_directory: Path | None) -> bool:
        """Store ``source`` in the cache atomically, and return whether it is available."""
        if self.has_file(source.name):
            return True
        cache_path = self.directory / source.name
        cache_path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.directory) as temporary_directory:
            temporary_path = Path(temporary_directory) / cache_path.name
            local_paths = [local_directory / source.name, local_directory / cache_path.name] if local_directory else []
            if local_path := next((path for path in local_paths if path.is_file()), None):
                shutil.copyfile(local_path, temporary_path)
            elif source.origin == _DERIVED_ORIGIN:
                return False
            elif source.is_directory:
                curve_directory = (local_directory or temporary_path.parent) / Path(source.name).with_suffix("")
                if not curve_directory.is_dir():
                    curve_directory = temporary_path.parent
                    self._download_light_curves(source, curve_directory)
                _concatenate_light_curves(curve_directory, temporary_path)
            else:
                _download_file(source, temporary_path)
            if (sha256 := _compute_sha256(temporary_path)) != source.sha256:
                raise HostcastError(
                    f"{local_path or source.origin} has SHA-256 checksum {sha256}, expected {source.sha256}: "
                    "get a fresh copy"
                )
            temporary_path.replace(cache_path)
        return True

    def _download_light_curves(self, source: DataSource, output_directory: Path) -> None:
        """Download the light curve of every object in the BTS tables."""
        table_paths = [self.get_path(name) for name in self.sources if name.startswith(_BTS_TABLE_PREFIX)]
        ztf_names = {name for path in table_paths for name in pl.read_csv(path, columns="ZTFID")["ZTFID"]}

        def download_light_curve(ztf_name: str) -> None:
            output_path = output_directory / f"{ztf_name}.csv"
            try:
                _download_file(DataSource(ztf_name, "", f"{source.origin}{ztf_name}.csv"), output_path)
            except HostcastError as error:
                # Some objects have no light curve. The checksum of the concatenated table detects any other loss.
                if getattr(getattr(error.__cause__, "response", None), "status_code", None) != 404:
                    raise
                output_path.unlink(missing_ok=True)

        with ThreadPoolExecutor(_DOWNLOAD_THREAD_COUNT) as executor:
            list(executor.map(download_light_curve, ztf_names))


def _concatenate_light_curves(input_directory: Path, output_path: Path) -> None:
    paths = sorted(input_directory.glob("ZTF*.csv"))
    rows = [f"{path.stem},{line}\n" for path in paths for line in path.read_text("ascii").splitlines()[1:]]
    output_path.write_bytes("".join(["name,row,mjd,band,mag,mag_err\n", *rows]).encode())


def _download_file(source: DataSource, output_path: Path) -> None:
    try:
        if source.origin.startswith(_PIP_PREFIX):
            requirement = source.origin.removeprefix(_PIP_PREFIX)
            options = ["--no-deps", "--only-binary", ":all:", "--dest", str(output_path.parent)]
            subprocess.run(
                [sys.executable, "-m", "pip", "download", *options, requirement], check=True, capture_output=True
            )
        else:
            pooch.HTTPDownloader(timeout=60)(source.origin, str(output_path), None)
    except (OSError, subprocess.CalledProcessError) as error:
        raise HostcastError(
            f"cannot download {source.name} from {source.origin}: check the network, or give a copy with --from"
        ) from error


def _compute_sha256(path: Path) -> str | None:
    """Hash the file at ``path``, or return None if there is none."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
