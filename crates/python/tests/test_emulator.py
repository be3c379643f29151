import socket

import pytest

from braidstream import ConfigError, KeyRange, SetCell, UsageError
from braidstream.testing import Emulator


def test_a_key_keeps_its_order_through_a_split_and_a_merge(orders):
    with orders.consumer(end_time=None) as consumer:
        batches, generations = iter(consumer), []
        for move, value in [(orders.split, b"1"), (orders.merge, b"2")]:
            assert move("m")
            assert not move(b"m")
            orders.write("key", {"f:q": value})
            [change] = next(batches)
            assert change.mutations[0].value == value
            generations.append(change.generation)
    assert generations[0] < generations[1]
    assert orders.partitions() == [KeyRange(b"", None)]


def test_text_is_utf8_and_cells_are_stamped_now(orders):
    before = int(orders.now().timestamp()) * 10**6
    orders.write("é", {"f:a:é": "ü"}, SetCell("f", b"q", b"v"))
    with orders.consumer() as consumer:
        [[change]] = consumer
    stamp = change.mutations[0].timestamp_micros
    assert before <= stamp <= change.commit_timestamp_nanos // 1000
    assert change.row_key == "é".encode()
    assert change.mutations == [
        SetCell("f", "a:é".encode(), "ü".encode(), stamp),
        SetCell("f", b"q", b"v", stamp),
    ]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (["key"], ConfigError, "at least one mutation"),
        (["key", {"q": "v"}], ConfigError, "not FAMILY:QUALIFIER"),
        (["key", {"f:q": 3}], TypeError, "3 is neither bytes nor str"),
        (["key", "f:q"], TypeError, "is no mutation"),
        ([1, {"f:q": "v"}], TypeError, "1 is neither bytes nor str"),
    ],
)
def test_a_wrong_write_is_refused(orders, arguments, error, message):
    with pytest.raises(error, match=message):
        orders.write(*arguments)


def test_closing_frees_the_port(until):
    with Emulator() as emulator:
        host, port = emulator.address.split(":")

    def is_refused():
        with socket.socket() as client:
            return client.connect_ex((host, int(port))) != 0

    until(is_refused)
    with pytest.raises(UsageError, match="closed"):
        emulator.table("orders")
