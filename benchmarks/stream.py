"""The stream from broker to Parquet, on real alerts with their histories and cutouts.

    python benchmarks/stream.py DIRECTORY [ztf] [rubin]     (DIRECTORY holds fink_ztf_v4.avro and fink_rubin_v10.avro)

Only alerts that are not vetoed are used, each with a random right ascension. The broker is librdkafka's
mock cluster, on the same cores. It retains about 5 MB per partition, so it is refilled as the stream commits.
The CPU time per alert is the stream's plus the broker's, and depends less on other load than the throughput does.
"""

import io
import json
import os
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import fastavro
import numpy as np
import polars as pl
import psutil
from common import HOSTCAST

from hostcast.brokers.alert_table import build_alert_table
from hostcast.brokers.decoding import decode_file
from hostcast.brokers.replay import start_local_broker

TOPICS = [f"alerts{index}" for index in range(160)]
PARTITION_COUNT, PARTITION_BYTES = 4, 4_500_000
MAX_STALL_SECONDS = 0.6
CASES = {"ztf": ("ZTF", "fink_ztf_v4", 250_000), "rubin": ("Rubin deep field", "fink_rubin_v10", 30_000)}


def load_templates(path):
    """Yield (key, message, bytes of the right ascension) of each alert, in its survey's wire format."""
    with path.open("rb") as file:
        alerts = list(decode_file(file))
    for alert, row in zip(alerts, build_alert_table(alerts).iter_rows(named=True), strict=True):
        if not row["not_supernova"]:
            key, message = alert.key, bytes(alert.message)
            if row["survey"] == "ztf":
                schema = json.loads(key)
                fastavro.writer(
                    buffer := io.BytesIO(), schema, [fastavro.schemaless_reader(io.BytesIO(message), schema)]
                )
                key, message = None, buffer.getvalue()
            yield key, message, struct.pack("<d", row["ra"])


def generate_messages(path):
    rng, templates = np.random.default_rng(0), list(load_templates(path))
    while True:
        for key, message, ra in templates:
            yield key, message.replace(ra, struct.pack("<d", rng.uniform(0, 360)))


def fill_partitions(producer, messages):
    """Produce nearly as much as the broker retains, and return the message count."""
    sent_count = 0
    for topic in TOPICS:
        for partition in range(PARTITION_COUNT):
            size = 0
            while size < PARTITION_BYTES - 500_000:
                key, message = next(messages)
                producer.produce(topic, message, key, partition=partition)
                size, sent_count = size + len(message) + len(key or b""), sent_count + 1
        producer.flush()
    return sent_count


def get_cpu_seconds(monitor):
    """Return the CPU time of the stream, and of the broker, which is every other thread of this process."""
    broker_threads = [thread for thread in psutil.Process().threads() if thread.id != os.getpid()]
    return np.array([sum(monitor.cpu_times()[:2]), sum(t.user_time + t.system_time for t in broker_threads)])


def measure_stream(path, alert_count, output_directory):
    """Return the alert count, alerts per second, CPU seconds per alert, and early and late memory in GB."""
    producer, address = start_local_broker()
    messages, rates, cpu_seconds, memory = generate_messages(path), [], [], []
    stream = subprocess.Popen(
        [*HOSTCAST, "stream", *TOPICS, "--broker", address, "--group", "benchmark", "-o", output_directory],
        stderr=subprocess.DEVNULL,
    )
    monitor, counted_files, sent_count, saved_count = psutil.Process(stream.pid), set(), 0, 0
    while sent_count < alert_count:
        monitor.suspend()
        backlog_count = fill_partitions(producer, messages)
        sent_count += backlog_count
        start_cpu_seconds = get_cpu_seconds(monitor)
        monitor.resume()
        busy_times = [time.perf_counter()]
        while saved_count < sent_count:
            if monitor.cpu_percent(0.1) > 30:
                busy_times.append(time.perf_counter())
            for name in set(output_directory.glob("*.parquet")) - counted_files:
                counted_files.add(name)
                saved_count += pl.scan_parquet(output_directory / name).select(pl.len()).collect().item()
        # After the backlog, the stream idles until its next save is due. That wait is left out, and the save counts.
        gaps = np.diff(busy_times)
        rates.append(backlog_count / np.where(gaps > MAX_STALL_SECONDS, 0.1, gaps).sum())
        cpu_seconds.append((get_cpu_seconds(monitor) - start_cpu_seconds) / backlog_count)
        memory.append(monitor.memory_info().rss / 1e9)
    stream.terminate()
    stream.wait()
    return sent_count, np.median(rates[1:]), np.median(cpu_seconds[1:], axis=0), max(memory[1:3]), max(memory[-2:])


if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= CASES.keys():
        sys.exit(__doc__)
    print("| Alerts | Count | A second | CPU, stream | CPU, broker | Memory, early | Memory, late |")
    print("|---" * 7 + "|")
    for survey, name, alert_count in map(CASES.get, sys.argv[2:] or CASES):
        with tempfile.TemporaryDirectory() as temporary_directory:
            sent_count, rate, cpu_seconds, early, late = measure_stream(
                Path(sys.argv[1]) / f"{name}.avro", alert_count, Path(temporary_directory) / "out"
            )
        cpu_cells = " | ".join(f"{seconds * 1000:.2f} ms" for seconds in cpu_seconds)
        print(f"| {survey} | {sent_count:,} | {rate:,.0f} | {cpu_cells} | {early:.2f} GB | {late:.2f} GB |", flush=True)
