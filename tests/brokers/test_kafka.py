"""The stream, against librdkafka's mock cluster on loopback."""

import json
import os
import random
import signal
import time
from contextlib import closing
from threading import Event
from types import SimpleNamespace

import polars as pl
import pytest
from annotation_mocks import start_annotation_services
from confluent_kafka import Consumer, KafkaError
from factories import get_probabilities
from simulated_alerts import ZTF_KEY, encode_container, encode_schemaless, make_rubin_alert, make_ztf_alert

from hostcast.brokers import consumer as consumer_module
from hostcast.brokers.consumer import AlertConsumer, build_default_group
from hostcast.brokers.kafka import run_stream
from hostcast.brokers.replay import start_local_broker
from hostcast.errors import HostcastError

FAST_REBALANCE = ["-X", "session.timeout.ms=4000", "-X", "heartbeat.interval.ms=300"]


def wait_until(condition, timeout_seconds=90):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def read_results(output_directory):
    files = list(output_directory.glob("*.parquet"))
    return pl.read_parquet(files) if files else pl.DataFrame({"alert_id": []})


def test_replay_matches_classify(process, command, tmp_path):
    (tmp_path / "night.avro").write_bytes(encode_container([make_ztf_alert(number) for number in range(2500)]))
    child = process("stream", "--replay", "night.avro", "-o", "out", "--sn-fraction", "0.02")
    assert "2500 alerts saved, 0 rejected" in child.communicate(timeout=90)[1]
    assert command("classify", "night.avro", "-o", "all.parquet", "--sn-fraction", "0.02")[0] == 0
    expected = pl.read_parquet(tmp_path / "all.parquet")
    assert get_probabilities(read_results(tmp_path / "out").sort("alert_id")) == pytest.approx(
        get_probabilities(expected), abs=1e-5
    )
    p_sn = read_results(tmp_path / "out").sort("alert_id")["p_sn"]
    assert p_sn.to_numpy() == pytest.approx(expected["p_sn"].to_numpy(), abs=1e-5)


def test_every_encoding_reaches_the_topic_and_invalid_messages_are_rejected(process):
    producer, address = start_local_broker()
    lasair = json.dumps({"diaObjectId": 12, "ra": 53.0, "decl": -28.0, "UTC": "2027-01-05 01:02:03"})
    valid_messages = [
        (encode_container([make_ztf_alert(1)]), None),
        (encode_schemaless(make_ztf_alert(2)), ZTF_KEY),
        (make_rubin_alert(has_object=False), None),
        (lasair, None),
    ]
    invalid_messages = [(b"\0\0\0\x63\x63rest", None), (b"noise", None), (None, b"tombstone"), (b'{"a": 1}', None)]
    for value, key in invalid_messages + valid_messages:
        producer.produce("alerts", value, key)
    for topic in ("classes", "classes.rejected"):
        producer.list_topics(topic)
    producer.flush()
    child = process("stream", "alerts", "--broker", address, "--to-topic", "classes", "-X", "sasl.password=hunter2")
    consumer, messages = (
        Consumer({"bootstrap.servers": address, "group.id": "test", "auto.offset.reset": "earliest"}),
        [],
    )
    consumer.subscribe(["classes", "classes.rejected"])
    wait_until(lambda: messages.extend(consumer.consume(10, 0.1)) or len(messages) == 8)
    consumer.close()
    child.send_signal(signal.SIGTERM)
    log = child.communicate(timeout=30)[1]
    assert (child.returncode, "hunter2" in log, "4 alerts saved, 4 rejected" in log) == (0, False, True)
    statuses = {
        message.key(): json.loads(message.value())["status"] for message in messages if message.topic() == "classes"
    }
    assert statuses == {b"ZTF27sim1": "ok", b"ZTF27sim2": "ok", b"77": "not_supernova", b"12": "ok"}
    rejected = {
        message.value(): dict(message.headers())["cause"] for message in messages if message.topic() != "classes"
    }
    assert rejected.keys() == {value for value, _ in invalid_messages}
    assert b"schema 25443 is unknown" in rejected[invalid_messages[0][0]]


def test_sigkill_loses_no_alert(process, tmp_path):
    """HOSTCAST_FULL=1 makes this twenty kills in 100,000 alerts."""
    kill_count, alert_count = (20, 100_000) if os.environ.get("HOSTCAST_FULL") else (2, 6000)
    producer, address = start_local_broker()
    topics, output_directory, rng = [f"alerts{index}" for index in range(16)], tmp_path / "out", random.Random(0)
    alerts_per_kill = alert_count // kill_count
    for first in range(0, alert_count, alerts_per_kill):
        for number in range(first, first + alerts_per_kill):
            producer.produce(
                rng.choice(topics), encode_schemaless(make_ztf_alert(number)), ZTF_KEY, partition=number % 4
            )
        producer.flush()
        child, file_count = (
            process("stream", *topics, "--broker", address, "-o", output_directory, *FAST_REBALANCE),
            len(list(output_directory.glob("*"))),
        )
        # Kill half of the processes around their save and commit, and half at a random time.
        if first // alerts_per_kill % 2:
            time.sleep(rng.uniform(2, 12))
        else:
            wait_until(lambda file_count=file_count: len(list(output_directory.glob("*"))) > file_count)
            time.sleep(rng.uniform(0, 0.03))
        child.kill()
        child.communicate()
    children = [
        process("stream", *topics, "--broker", address, "-o", output_directory, *FAST_REBALANCE) for _ in range(2)
    ]
    wait_until(lambda: read_results(output_directory)["alert_id"].n_unique() == alert_count)
    for child in children:
        child.kill()
        child.communicate()
    assert read_results(output_directory).select("alert_id", pl.col("p_ia").round(3)).n_unique() < alert_count * 1.001


def test_unknown_kafka_setting_is_reported_in_one_line(process):
    child = process("stream", "alerts", "--broker", "127.0.0.1:1", "-o", "out", "-X", "no.such.setting=1")
    assert child.communicate(timeout=60)[1].startswith('hostcast: Kafka: No such configuration property: "no.such')


def collect_stream(classifier, address, topic, alert_count, config=(), delay_seconds=0, **options):
    """Run the stream until it has saved ``alert_count`` rows, and return their names. The first save is delayed."""
    names, stop, deadline = [], Event(), time.monotonic() + 60

    def save_results(results, rejected):
        assert not rejected
        time.sleep(0 if names else delay_seconds)
        names.extend(results["name"])

    def check_progress(_):
        assert time.monotonic() < deadline
        if len(names) >= alert_count:
            stop.set()

    sink, config = SimpleNamespace(save=save_results, wait_seconds=0), {"bootstrap.servers": address, **dict(config)}
    run_stream(classifier, config, [topic], sink, stop, on_poll=check_progress, **options)
    return names


def produce_alerts(producer, topic, key, alert_count):
    for index in range(alert_count):
        producer.produce(topic, encode_schemaless(make_ztf_alert(index)), key, partition=index % 4)
    producer.flush()
    return sorted(f"ZTF27sim{index}" for index in range(alert_count))


def test_stall_beyond_max_poll_interval_repeats_and_loses_nothing(classifier, caplog):
    producer, address = start_local_broker()
    expected = produce_alerts(producer, "alerts", ZTF_KEY, 400)
    config = {"max.poll.interval.ms": 4000, "session.timeout.ms": 4000, "heartbeat.interval.ms": 300}
    names = collect_stream(classifier, address, "alerts", 400, config, delay_seconds=6, batch_message_count=20)
    assert sorted(names) == expected
    assert "poll interval" not in caplog.text


def test_fink_transfer_reads_schema_from_its_schema_topic(classifier):
    producer, address = start_local_broker()
    expected = produce_alerts(producer, "ftransfer_1", b"ftransfer_1", 5)
    with pytest.raises(HostcastError, match="ftransfer_1_schema has no schema"):
        collect_stream(classifier, address, "ftransfer_1", 5, {"group.id": "early"})
    producer.produce("ftransfer_1_schema", b"", ZTF_KEY)
    producer.flush()
    assert sorted(collect_stream(classifier, address, "ftransfer_1", 5)) == expected


def test_default_group_is_stable_and_differs_between_users(monkeypatch):
    assert build_default_group({"sasl.username": "observer"}) == "observer-hostcast"
    groups = []
    for login_name in ("first", "first", "second"):
        monkeypatch.setenv("LOGNAME", login_name)
        groups.append(build_default_group({}))
    assert groups[0] == groups[1] != groups[2]


def test_group_authorization_failure_raises(monkeypatch):
    class RefusedConsumer(Consumer):
        def consume(self, *_):
            return [SimpleNamespace(error=lambda: KafkaError(KafkaError.GROUP_AUTHORIZATION_FAILED))]

    monkeypatch.setattr(consumer_module, "Consumer", RefusedConsumer)
    _producer, address = start_local_broker()
    with (
        closing(AlertConsumer({"bootstrap.servers": address, "group.id": "mine"}, ["alerts"])) as consumer,
        pytest.raises(HostcastError, match="refused the consumer group mine: set --group"),
    ):
        consumer.poll_messages(1)


def test_failed_annotation_is_sent_after_restart(process, monkeypatch):
    producer, address = start_local_broker()
    producer.produce("alerts", make_rubin_alert())
    producer.flush()
    arguments = ("stream", "alerts", "--broker", address, "-o", "out", "--lasair", "classes", *FAST_REBALANCE)
    with start_annotation_services(monkeypatch) as services:
        services.lasair_topic = "other"
        child = process(*arguments)
        assert "topic classes does not exist" in child.communicate(timeout=90)[1]
        assert child.returncode == 1
        services.lasair_topic = "classes"
        child = process(*arguments)
        wait_until(lambda: 77 in services.lasair_annotations)
        child.terminate()
        log = child.communicate(timeout=30)[1]
    assert ("Lasair: 1 sent" in log, services.token in log) == (True, False)
