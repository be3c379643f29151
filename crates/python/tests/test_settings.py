"""Keywords, exceptions, logs and status."""

import logging
import os
import pickle
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest

from braidstream import (
    AccessError,
    ConfigError,
    Consumer,
    KeyRange,
    PositionLostError,
    UnavailableError,
    UsageError,
)
from braidstream.testing import Emulator

STORE = Path("positions.db")


def read(consumer):
    with consumer:
        return [change for batch in consumer for change in batch]


@pytest.mark.parametrize(
    ("keywords", "kept"),
    [
        ({}, "aa:x aa:y,z b:x"),
        ({"families": "aa"}, "aa:x aa:y,z"),
        ({"ignore_families": {"aa"}}, "b:x"),
        ({"qualifiers": ["x"]}, "aa:x b:x"),
        ({"qualifiers": "b:x"}, "b:x"),
        ({"qualifiers": b"y,z"}, "aa:y,z"),
        ({"ignore_qualifiers": [("aa", "y,z"), ("b", b"x")]}, "aa:x"),
    ],
)
def test_filters(orders, keywords, kept):
    orders.write("key", {"aa:x": "1", "aa:y,z": "2", "b:x": "3"})
    [change] = read(orders.consumer(**keywords))
    assert " ".join(f"{it.family}:{it.qualifier.decode()}" for it in change.mutations) == kept


def test_filters_are_stored_as_the_library_spells_them(orders):
    orders.write("key", {"f:q": "secret"})
    with orders.consumer(destination="search", skip_gc=True, strip_values=True) as consumer:
        assert [change.mutations[0].value for batch in consumer for change in batch] == [b""]
        assert consumer.status().destination == "search skip-gc strip-values"


def test_times_count_in_their_own_zone(orders):
    orders.write("early", {"f:q": "v"})
    start = orders.now().astimezone(timezone(timedelta(hours=-7)))
    orders.write("within", {"f:q": "v"})
    end = orders.now().astimezone(timezone(timedelta(hours=9)))
    orders.write("late", {"f:q": "v"})
    changes = read(orders.consumer(start_time=start, end_time=end))
    assert [change.row_key for change in changes] == [b"within"]


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"start_time": datetime(2020, 1, 1)}, ConfigError, "start_time has no time zone"),
        ({"end_time": "now"}, TypeError, "end_time must be datetime, not str"),
        ({"start_time": datetime.max.replace(tzinfo=timezone.utc)}, ConfigError, "future"),
        ({"lease": 10}, TypeError, "lease must be timedelta, not int"),
        ({"lease": timedelta(seconds=-1)}, ConfigError, "lease must not be negative"),
        ({"lease": timedelta(0)}, ConfigError, "the lease must be from 1s"),
        ({"checkpoint_every": timedelta(0)}, ConfigError, "checkpoint interval"),
        ({"heartbeat": timedelta(0)}, ConfigError, "the heartbeat"),
        ({"stall_after": timedelta(0)}, ConfigError, "until a stall"),
        ({"stop_timeout": timedelta.max}, ConfigError, "stop timeout"),
        ({"buffer_bytes": -1}, ConfigError, "buffer_bytes must be from 1 to"),
        ({"backfill_rate": 5}, ConfigError, "need backfill=True"),
        ({"dead_letter": "no/such/folder"}, ConfigError, "cannot use dead_letter"),
        ({"columns": []}, ConfigError, "at least one column"),
        ({"columns": "f:q=n number"}, ConfigError, "cannot map"),
        ({"columns": {"f:q": "int"}}, TypeError, "columns must be a list"),
        ({"columns": "f:q=n int", "skip_gc": True}, ConfigError, "leave out skip_gc"),
        ({"columns": "f:q=n int", "families": "g"}, ConfigError, "leave out families"),
        ({"columns": "f:q=n int", "ignore_families": "f"}, ConfigError, "out ignore_families"),
        ({"columns": "f:q=n int", "qualifiers": "r"}, ConfigError, "leave out qualifiers"),
        ({"columns": "f:q=n int", "ignore_qualifiers": "q"}, ConfigError, "out ignore_qualifiers"),
        ({"on_bad_value": "skip"}, ConfigError, "on_bad_value must be one of"),
        ({"skip_gc": "false"}, TypeError, "skip_gc must be bool, not str"),
        ({"on_start": "resume"}, ConfigError, "on_start must be one of"),
        ({"on_start": "resume-or-fail"}, ConfigError, "check store= and name="),
        ({"families": "a,b"}, ConfigError, "no family"),
        ({"families": [b"a"]}, TypeError, "each of families must be str, not bytes"),
        ({"qualifiers": "a,b"}, ConfigError, "comma"),
        ({"qualifiers": [":q"]}, ConfigError, "is not QUALIFIER"),
        ({"store": "orders.db"}, ConfigError, "no known kind"),
        ({"name": ""}, ConfigError, "name must be 1 to 200"),
    ],
)
def test_a_wrong_keyword_is_named(orders, keywords, error, message):
    with pytest.raises(error, match=message):
        read(orders.consumer(**keywords))


def test_other_filters_need_reconfigure(orders):
    read(orders.consumer(store=STORE))
    orders.write("key", {"a:q": "1", "b:q": "2"})
    with pytest.raises(ConfigError, match="pass reconfigure=True"):
        orders.consumer(store=STORE, families="a").__enter__()
    [change] = read(orders.consumer(store=STORE, families="a", reconfigure=True))
    assert [it.value for it in change.mutations] == [b"1"]


def test_a_position_past_retention_is_lost(orders):
    read(orders.consumer(store=STORE))
    orders.write("key", {"f:q": "v"})
    orders.expire()
    with pytest.raises(PositionLostError, match="ignores start_time="):
        read(orders.consumer(store=STORE))


def test_every_loop_raises_the_failure(orders):
    with orders.consumer(end_time=None) as consumer, orders.refuse("permission-denied"):
        for _ in range(2):
            with pytest.raises(AccessError, match="permission denied"):
                list(consumer)


def test_a_failure_that_no_loop_saw_is_raised_on_leaving(orders, until):
    consumer = orders.consumer(end_time=None).__enter__()
    with orders.refuse("permission-denied"):
        until(lambda: not consumer.status().workers)
    with pytest.raises(AccessError):
        consumer.__exit__(None, None, None)


def test_a_store_that_is_down_is_unavailable_and_keeps_its_password(orders):
    closed = Emulator()
    closed.close()
    consumer = orders.consumer(store=f"postgres://app:hunter2@{closed.address}/db")
    with pytest.raises(UnavailableError) as raised:
        read(consumer)
    assert "hunter2" not in f"{raised.value!r} {consumer!r}"


def test_positions_can_be_in_postgres(orders):
    settings = {"store": os.environ["BRAIDSTREAM_TEST_POSTGRES"], "name": f"python-{os.getpid()}"}
    for key in [b"a", b"b"]:
        orders.write(key, {"f:q": "v"})
        assert [change.row_key for change in read(orders.consumer(**settings))] == [key]


def test_a_consumer_works_only_inside_its_one_with_block(orders):
    consumer = orders.consumer()
    assert repr(consumer) == "<Consumer 'orders' of project/instance/orders, new>"
    with pytest.raises(UsageError, match="not open"):
        iter(consumer)
    with pytest.raises(UsageError, match="another process"):
        pickle.dumps(consumer)
    with consumer:
        batches = iter(consumer)
    for use in [consumer.status, batches.__next__]:
        with pytest.raises(UsageError, match="closed"):
            use()
    with pytest.raises(UsageError, match="only once"):
        read(consumer)


def test_logs_arrive_while_the_handler_works(orders, caplog, until):
    caplog.set_level(logging.INFO, "braidstream")
    orders.write("key", {"f:q": "v"})
    with orders.consumer(name="100%s", end_time=None, stall_after=timedelta(seconds=1)) as consumer:
        next(iter(consumer))
        until(lambda: "waiting for the sink" in caplog.text)
        [stall] = until(lambda: consumer.status().stalls)
    assert (stall.range, stall.waits_for) == (KeyRange(b"", None), "sink")
    anew, joined = caplog.records[:2]
    assert (anew.name, anew.levelname, anew.consumer) == ("braidstream", "WARNING", "100%s")
    assert anew.getMessage().startswith('starting consumer "100%s" anew')
    assert joined.levelname == "INFO"


def test_status_and_the_watermark(orders):
    orders.split("m")
    written = orders.write("key", {"f:q": "v"})
    end = orders.now()
    consumer = orders.consumer(end_time=end, lease=timedelta(seconds=30))
    assert consumer.watermark is None
    with consumer:
        for _ in consumer:
            status = consumer.status()
            assert status.watermark <= written
            assert (consumer.watermark or written) <= written
        finished = consumer.status()
    [worker] = status.workers
    assert (worker.lease, worker.label.split(":")[1]) == (timedelta(seconds=30), str(os.getpid()))
    assert status.source == "projects/project/instances/instance/tables/orders"
    assert status.partitions[0].owner == worker.id
    assert [(it.range, it.finished) for it in finished.partitions] == [
        (KeyRange(b"", b"m"), end),
        (KeyRange(b"m", None), end),
    ]
    assert consumer.watermark >= written


def test_the_endpoint_wins_over_the_variable(orders):
    with Emulator() as other:
        other.table("orders")
        with Consumer("p", "i", "orders", endpoint=other.endpoint) as consumer:
            orders.write("wrong", {"f:q": "v"})
            other.table("orders").write("right", {"f:q": "v"})
            assert [change.row_key for change in next(iter(consumer))] == [b"right"]
