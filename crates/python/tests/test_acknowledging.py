"""What is delivered again, and what is not."""

import contextlib
import random
import sqlite3
import threading
import time
from collections import defaultdict
from datetime import timedelta
from pathlib import Path

import pytest

from braidstream import Error, UsageError

STORE = Path("positions.db")


class HandlerError(Exception):
    pass


def keys(batches):
    return [change.row_key for batch in batches for change in batch]


def rest(orders):
    with orders.consumer(store=STORE) as consumer:
        return keys(consumer)


@pytest.fixture
def consumer(orders):
    """It has the batches a, b and c."""
    for key in "abc":
        orders.write(key, {"f:q": "v"})
    return orders.consumer(store=STORE, batch_bytes=1)


def test_a_loop_that_ends_has_acknowledged_everything(orders, consumer):
    with consumer:
        assert keys(consumer) == [b"a", b"b", b"c"]
    assert rest(orders) == []


def test_a_break_leaves_its_batch(orders, consumer):
    with consumer:
        for batch in consumer:
            if keys([batch]) == [b"b"]:
                break
    assert rest(orders) == [b"b", b"c"]


def test_an_exception_leaves_its_batch(orders, consumer):
    with contextlib.suppress(HandlerError), consumer:
        for batch in consumer:
            if keys([batch]) == [b"b"]:
                raise HandlerError
    assert rest(orders) == [b"b", b"c"]


def test_ack_takes_its_own_batch_and_no_later_one(orders, consumer):
    with consumer:
        batches = iter(consumer)
        first = next(batches)
        first.ack()
        assert repr(first) == "<Batch of 1 change, acknowledged>"
        second = next(batches)
        second.ack()
        time.sleep(0.2)
        first.ack()
        second.ack()
    assert rest(orders) == [b"c"]


def test_a_new_loop_begins_with_the_batch_that_was_left(consumer):
    with consumer:
        left = iter(consumer)
        first = next(left)
        again = iter(consumer)
        assert keys([next(again), next(again)]) == [b"a", b"b"]
        first.ack()
        assert keys(consumer) == [b"b", b"c"]
        with pytest.raises(UsageError, match="a later loop"):
            next(left)


def test_a_second_loop_over_a_kept_iterator_begins_with_the_batch_that_raised(consumer):
    with consumer:
        batches = iter(consumer)
        for expected in [b"a", b"a"]:
            with contextlib.suppress(HandlerError):
                for batch in batches:
                    assert keys([batch]) == [expected]
                    raise HandlerError
        assert keys(batches) == [b"a", b"b", b"c"]


def test_threads_cannot_share_an_iterator(orders):
    refusals = []

    def wait():
        try:
            next(batches, None)
        except UsageError as error:
            refusals.append(str(error))
            consumer.stop()

    with orders.consumer(end_time=None) as consumer:
        batches = iter(consumer)
        threads = [threading.Thread(target=wait) for _ in range(2)]
        for thread in threads:
            thread.start()
        threads[0].join(20)
        consumer.stop()
        for thread in threads:
            thread.join()
    assert len(refusals) == 1
    assert "another thread or task" in refusals[0]


def test_a_break_does_not_hide_a_store_that_refuses_the_positions(consumer):
    def leave():
        with consumer, contextlib.closing(sqlite3.connect(STORE)) as store:
            next(iter(consumer))
            tables = store.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            for (table,) in tables.fetchall():
                store.execute(f'DROP TABLE "{table}"')

    with pytest.raises(Error, match=r"positions\.db"):
        leave()


def test_a_late_ack_is_refused_and_the_batch_stays_readable(orders, consumer):
    with consumer:
        batch = next(iter(consumer))
    with pytest.raises(UsageError, match="delivered again"):
        batch.ack()
    assert keys([batch]) == [b"a"]
    assert rest(orders) == [b"a", b"b", b"c"]


def test_stop_ends_the_loop_after_the_batch_in_hand(orders, consumer):
    with consumer:
        for _ in consumer:
            consumer.stop()
    assert rest(orders) == [b"b", b"c"]


def test_stop_from_another_thread_ends_an_idle_loop(orders):
    with orders.consumer(end_time=None) as consumer:
        threading.Timer(0.1, consumer.stop).start()
        assert keys(consumer) == []


def test_leaving_releases_the_partitions(orders):
    forever = {"store": STORE, "end_time": None, "lease": timedelta(hours=1)}
    orders.write("a", {"f:q": "v"})
    for _ in range(2):
        with orders.consumer(**forever) as consumer:
            assert keys([next(iter(consumer))]) == [b"a"]
            assert len(consumer.status().workers) == 1


def test_raising_again_and_again_under_splits_and_merges_loses_nothing(orders):
    chance = random.Random(1)
    written, committed, layouts = defaultdict(list), defaultdict(list), set()
    crashes = 0

    def write():
        """Until the handler has failed often enough, or for a minute."""
        with orders.churn(seed=1):
            for serial in range(30_000):
                key = b"key-%02d" % (serial * 7 % 40)
                orders.write(key, {"f:serial": str(serial)})
                written[key].append(serial)
                layouts.add(tuple(orders.partitions()))
                time.sleep(0.002)
                if crashes > 30 and len(layouts) > 30:
                    return

    def handle(batch):
        """A transaction, which an exception rolls back."""
        changes = []
        for change in batch:
            changes.append(change)
            if chance.random() < 0.02:
                raise HandlerError
        for change in changes:
            committed[change.row_key].append(int(change.mutations[0].value))

    writer = threading.Thread(target=write)
    writer.start()
    is_last = False
    while not is_last:
        is_last = not writer.is_alive()
        try:
            with orders.consumer(store=STORE, batch_bytes=4000) as consumer:
                for batch in consumer:
                    handle(batch)
        except HandlerError:
            crashes, is_last = crashes + 1, False

    # Each key's changes once, and in order.
    assert committed == written
    assert crashes > 30
    assert len(layouts) > 30
