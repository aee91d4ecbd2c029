"""``hostcast stream``."""

import logging
import signal
from functools import partial
from itertools import chain
from pathlib import Path
from threading import Event
from typing import Annotated

from typer import Argument, Option

from hostcast.cli.annotate import LasairTopic, SkyPortal, SkyPortalGroups
from hostcast.cli.options import Catalogs, Depth, ModelName, Online, Prior, SnFraction, Survey
from hostcast.errors import HostcastError, require_extra
lazy from hostcast.brokers.annotations import create_annotators
lazy from hostcast.brokers.files import iterate_alerts
lazy from hostcast.brokers.kafka import BATCH_MESSAGE_COUNT, ONLINE_BATCH_MESSAGE_COUNT, run_stream, wrap_kafka_errors
lazy from hostcast.brokers.replay import TOPIC as REPLAY_TOPIC
lazy from hostcast.brokers.replay import Replay
lazy from hostcast.brokers.sinks import AnnotatingSink, ParquetSink, Sink, TopicSink
lazy from hostcast.classifier import Classifier

#: The prefixes of the consumer settings that a producer on the same broker needs too.
_SHARED_SETTING_PREFIXES = ("bootstrap.", "security.", "sasl.", "ssl.", "enable.ssl.", "client.id")


@require_extra("stream")
def stream(
    topics: Annotated[
        list[str] | None, Argument(metavar="TOPICS", help="Topics to read. One that starts with ^ is a pattern.")
    ] = None,
    broker: Annotated[str | None, Option(metavar="HOST:PORT", help="The broker to read from.")] = None,
    group: Annotated[
        str | None, Option(help="The consumer group, whose processes share the work. By default, one of your own.")
    ] = None,
    config: Annotated[Path | None, Option(help="librdkafka settings, such as passwords: key=value lines.")] = None,
    settings: Annotated[list[str] | None, Option("-X", metavar="KEY=VALUE", help="One such setting.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="DIR", help="Write Parquet files here.")] = None,
    to_topic: Annotated[str | None, Option(help="Write JSON to this topic.")] = None,
    to_config: Annotated[Path | None, Option(help="Settings for that topic, if it is on another broker.")] = None,
    replay: Annotated[
        list[Path] | None, Option(metavar="PATH", help="Play these alert files through a local broker, then stop.")
    ] = None,
    lasair_topic: LasairTopic = None,
    skyportal: SkyPortal = False,
    group_ids: SkyPortalGroups = None,
    survey: Survey = None,
    depth: Depth = None,
    prior: Prior = "survey",
    sn_fraction: SnFraction = None,
    catalogs: Catalogs = None,
    online: Online = False,
    model: ModelName = "default",
) -> None:
    """Classify alerts from Kafka as they arrive."""
    consumer_config = _read_kafka_config(config, settings) | ({"bootstrap.servers": broker} if broker else {})
    if (output is None) == (to_topic is None) or (to_config and not to_topic) or to_topic in (topics or ()):
        raise HostcastError("give a directory with -o, or with --to-topic a topic other than those that are read")
    if bool(replay) == bool(topics) or bool(replay) == ("bootstrap.servers" in consumer_config):
        raise HostcastError("give a --broker and topics to read, or else alert files to --replay")
    if replay and to_topic and not to_config:
        raise HostcastError(
            f"--to-topic {to_topic} would be on the local broker, which stops after --replay: give -o or --to-config"
        )
    annotators = create_annotators(lasair_topic, skyportal, group_ids or [])
    classifier = Classifier(
        survey=survey, depth=depth, prior=prior, sn_fraction=sn_fraction, catalog=catalogs, online=online, model=model
    )
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("hostcast").setLevel(logging.INFO)
    stop = Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: stop.set())
    with wrap_kafka_errors():
        shared = {key: value for key, value in consumer_config.items() if key.startswith(_SHARED_SETTING_PREFIXES)}
        sink: Sink = (
            ParquetSink(output, classifier.settings)
            if output
            else TopicSink(_read_kafka_config(to_config, []) if to_config else shared, to_topic or "")
        )
        sink = AnnotatingSink(sink, annotators) if annotators else sink
        run = partial(run_stream, batch_message_count=ONLINE_BATCH_MESSAGE_COUNT if online else BATCH_MESSAGE_COUNT)
        consumer_config |= {"group.id": group} if group else {}
        if replay:
            feeder = Replay(chain.from_iterable(map(iterate_alerts, replay)), stop)
            consumer_config["bootstrap.servers"] = feeder.address
            run(classifier, consumer_config, [REPLAY_TOPIC], sink, stop, on_poll=feeder)
        else:
            run(classifier, consumer_config, topics or [], sink, stop)


def _read_kafka_config(path: Path | None, overrides: list[str] | None) -> dict[str, str]:
    """Parse key=value lines. An error names a line by its number only, since it may hold a password."""
    config = {}
    for number, line in enumerate([*(path.read_text("utf-8-sig").splitlines() if path else []), *(overrides or [])], 1):
        key, separator, value = line.strip().partition("=")
        if key and not key.startswith("#"):
            if not separator:
                raise HostcastError(f"Kafka setting number {number} is not written as key=value")
            config[key.strip()] = value.strip()
    return config
