import json

from click.testing import CliRunner
from kafka import KafkaConsumer, TopicPartition

from benchmarks.rigs.exports import export
from benchmarks.rigs.service import as_options, topic_settings
from groundwire.services.cli.main import main


def test_a_workbook_is_sent_by_its_chosen_columns(connection, tmp_path):
    row = {"ticket": 4711, "contexts": ["One.", "Two."], "reply": "Hi."}
    path = export(tmp_path, "book.xlsx", [row, row])
    options = ["--column=id=ticket", "--column=answer=reply", *as_options(topic_settings(connection))]
    run = CliRunner().invoke(main, ["send", str(path), *options], catch_exceptions=False)
    assert run.exit_code == 2
    assert "row 3: an earlier record has its `id`" in run.stderr

    topic = connection.answers_topic
    with KafkaConsumer(
        **connection.client_options(), auto_offset_reset="earliest", consumer_timeout_ms=60_000
    ) as consumer:
        consumer.assign([TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)])
        start, delta = (json.loads(next(consumer).value) for _ in range(2))
    assert (start["stream"], start["sources"], delta["text"]) == ("4711", ["One.", "Two."], "Hi.")
