"""The backfill, whole rows and typed columns."""

import time
from datetime import date, datetime, timezone
from decimal import Decimal
from pathlib import Path

import duckdb
import polars
import pyarrow
import pytest

from braidstream import DataError, DeleteFromFamily, DeleteFromRow, SetCell, UsageError

# A type, a cell, its value, and its type in Arrow.
TYPES = [
    ("boolean", "true", True, "bool"),
    ("tinyint", "-128", -128, "int8"),
    ("smallint", "32767", 32767, "int16"),
    ("int", "-7", -7, "int32"),
    ("bigint big-endian", b"\x80" + bytes(7), -(2**63), "int64"),
    ("float", "0.25", 0.25, "float"),
    ("double", "0.1", 0.1, "double"),
    ("decimal(38,2)", "-" + "9" * 36 + ".5", Decimal("-" + "9" * 36 + ".50"), "decimal128(38, 2)"),
    ("string", "é", "é", "large_string"),
    ("varchar(3)", "abc", "abc", "large_string"),
    ("binary", b"\xff", b"\xff", "large_binary"),
    ("date", "0001-01-01", date.min, "date32[day]"),
    ("timestamp", "9999-12-31 23:59:59.999999999", datetime.max, "timestamp[us]"),
    (
        "timestamp with local time zone",
        "1960-01-01T01:00:00.0000019+01:00",
        datetime(1960, 1, 1, 0, 0, 0, 1, timezone.utc),
        "timestamp[us, tz=UTC]",
    ),
    ("array<int>", "[1, null]", [1, None], "large_list<item: int32>"),
    ("map<string,date>", '{"a": "1970-01-02"}', {"a": date(1970, 1, 2)}, None),
    ("struct<a:int,b:array<string>>", '{"b": ["x"]}', {"a": None, "b": ["x"]}, None),
]


def batches(table, **keywords):
    with table.consumer(**keywords) as consumer:
        return list(consumer)


def rows(table, **keywords):
    return [row for batch in batches(table, **keywords) for row in batch.rows()]


def test_a_backfill_comes_before_the_changes(orders):
    orders.write("old", SetCell("f", b"q", b"1", 1000))
    with orders.consumer(backfill=True, start_time=orders.now(), end_time=None) as consumer:
        loop = iter(consumer)
        [old] = next(loop)
        assert consumer.status().backfill.ranges_left == 1
        orders.write("old", {"f:q": "2"})
        [new] = next(loop)
    assert (old.type, old.mutations) == (
        "BACKFILL",
        [DeleteFromRow(), SetCell("f", b"q", b"1", 1000)],
    )
    assert (new.type, new.mutations[0].value) == ("USER", b"2")


def test_rows_are_whole(orders):
    orders.write("key", {"f:a": "1"})
    start = orders.now()
    orders.write("key", {"f:b": "2"})
    [batch] = batches(orders, rows=True, start_time=start)
    [row] = batch
    assert (row.type, [it.value for it in row.mutations]) == ("ROW", [None, b"1", b"2"])
    with pytest.raises(UsageError, match="columns="):
        batch.rows()


def test_every_type_has_one_value_in_python_and_in_arrow(orders):
    names = [f"c{place}" for place in range(len(TYPES))]
    kinds, cells, values, arrow_types = zip(*TYPES, strict=True)
    orders.write("1-gone", {"f:c0": "true"})
    orders.write("1-gone", DeleteFromFamily("f"))
    orders.write("2-full", {f"f:{name}": cell for name, cell in zip(names, cells, strict=True)})
    orders.write("3-sparse", {"f:c0": "false"})
    columns = [f"f:{name}={name} {kind}" for name, kind in zip(names, kinds, strict=True)]
    [batch] = batches(orders, columns=columns)

    nulls = dict.fromkeys(names)
    expected = [
        {"row_key": "1-gone", **nulls, "__deleted": True},
        {"row_key": "2-full", **dict(zip(names, values, strict=True)), "__deleted": False},
        {"row_key": "3-sparse", **nulls, "c0": False, "__deleted": False},
    ]
    # A repr also tells 1 from True, and 1.5 from 1.50.
    assert repr(batch.rows()) == repr(expected)
    table = pyarrow.table(batch)
    table.validate(full=True)
    assert table.to_pylist(maps_as_pydicts="strict") == expected
    for name, arrow_type in zip(names, arrow_types, strict=True):
        assert arrow_type in (None, str(table[name].type))
    assert duckdb.sql("from batch").to_arrow_table().to_pylist(maps_as_pydicts="strict") == expected
    assert polars.DataFrame(batch).select(names[:-2]).row(1) == values[:-2]


def test_a_batch_has_only_the_last_state_of_a_row(orders):
    orders.write("first", {"f:n": "0"})
    with orders.consumer(columns="f:n=n int", end_time=None) as consumer:
        loop = iter(consumer)
        next(loop)
        # While the first batch is in hand, each is looked up by itself.
        for count in "123":
            orders.write("key", {"f:n": count})
            time.sleep(0.2)
        batch = next(loop)
    assert len(batch) > 1
    assert [row["n"] for row in batch.rows()] == pyarrow.table(batch)["n"].to_pylist() == [3]


def test_a_bad_value_stops_the_consumer_or_is_null(orders, caplog):
    orders.write("key", {"f:n": "seven"})
    settings = {"columns": "f:n=n int", "store": Path("positions.db")}
    with pytest.raises(DataError, match=r'row "key" does not fit .* pass on_bad_value="null"'):
        rows(orders, **settings)
    [row] = rows(orders, **settings, on_bad_value="null")
    assert row == {"row_key": "key", "n": None, "__deleted": False}
    assert "does not fit" in caplog.text


def test_a_key_that_is_not_text_needs_binary_keys(orders):
    orders.write(b"\xff", {"f:n": "7"})
    columns = Path("columns.txt")
    columns.write_text("f:n=n int\r\n\r\n", encoding="utf-8-sig")
    with pytest.raises(DataError, match='pass row_key_type="binary"'):
        rows(orders, columns=columns)
    [row] = rows(orders, columns=columns, row_key_type="binary")
    assert (row["row_key"], row["n"]) == (b"\xff", 7)
