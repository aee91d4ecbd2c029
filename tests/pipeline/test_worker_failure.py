"""Classification on a Dask cluster that loses a worker."""

import json
import subprocess
import sys
import time

import polars as pl
from distributed import Client
from factories import make_mixed_rows
from polars.testing import assert_frame_equal

import hostcast


def test_cluster_matches_single_process_after_worker_is_killed(process, tmp_path):
    table, scheduler_file = make_mixed_rows(400_000), tmp_path / "scheduler.json"
    table.write_parquet(tmp_path / "in.parquet")

    def start_dask_process(*arguments):
        options = [
            "--host",
            "127.0.0.1",
            "--scheduler-file",
            scheduler_file,
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
        ]
        return subprocess.Popen([sys.executable, "-m", "dask", *arguments, *options], stderr=subprocess.DEVNULL)

    cluster = [
        start_dask_process("scheduler", "--port", "0"),
        *(start_dask_process("worker", "--no-nanny", "--nthreads", "1") for _ in range(2)),
    ]
    try:
        with Client(scheduler_file=scheduler_file, timeout=60) as client:
            client.wait_for_workers(2, 60)
            scheduler_address = json.loads(scheduler_file.read_text())["address"]
            running = process("classify", "in.parquet", "--scheduler", scheduler_address, "-o", "out.parquet")
            while running.poll() is None and not all(len(tasks) > 1 for tasks in client.processing().values()):
                time.sleep(0.01)
            assert running.poll() is None
            cluster[1].kill()
            running.communicate(timeout=120)
            assert running.returncode == 0
    finally:
        for dask_process in cluster:
            dask_process.kill()
            dask_process.wait()
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), hostcast.classify(table), abs_tol=1e-5)
