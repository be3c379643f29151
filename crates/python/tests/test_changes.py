"""Changes as objects, and as Arrow."""

import gc
import pickle

import duckdb
import polars
import pyarrow
import pytest

from braidstream import (
    AddToCell,
    Change,
    DeleteFromColumn,
    DeleteFromFamily,
    DeleteFromRow,
    MergeToCell,
    SetCell,
)

MUTATIONS = [
    SetCell("f", b"\xffq", b"\x00\xfe", 1000),
    SetCell("g", b"", b"", 0),
    DeleteFromColumn("f", b"q", 2000, 3000),
    DeleteFromColumn("f", b"q"),
    DeleteFromFamily("g"),
    DeleteFromRow(),
    AddToCell("sum", b"n", -5, 4000),
    AddToCell("sum", b"n", None, 4000),
    MergeToCell("hll", b"s", b"\x01", 5000),
]
COLUMNS = "op family qualifier value int_value timestamp_micros"
COLUMNS += " start_timestamp_micros end_timestamp_micros"
ROWS = [
    ("set_cell", "f", b"\xffq", b"\x00\xfe", None, 1000, None, None),
    ("set_cell", "g", b"", b"", None, 0, None, None),
    ("delete_from_column", "f", b"q", None, None, None, 2000, 3000),
    ("delete_from_column", "f", b"q", None, None, None, 0, None),
    ("delete_from_family", "g", None, None, None, None, None, None),
    ("delete_from_row", None, None, None, None, None, None, None),
    ("add_to_cell", "sum", b"n", None, -5, 4000, None, None),
    ("add_to_cell", "sum", b"n", None, None, 4000, None, None),
    ("merge_to_cell", "hll", b"s", b"\x01", None, 5000, None, None),
]


@pytest.fixture
def batch(orders):
    orders.write(b"\x00\xff", *MUTATIONS)
    with orders.consumer() as consumer:
        [batch] = consumer
    return batch


def test_every_kind_of_mutation_arrives_as_it_was_written(orders):
    committed = orders.write(b"\x00\xff", *MUTATIONS)
    with orders.consumer() as consumer:
        [[change]] = consumer
    assert (change.row_key, change.type, change.mutations) == (b"\x00\xff", "USER", MUTATIONS)
    assert change.commit_timestamp == committed
    assert pickle.loads(pickle.dumps(change)) == change


def test_every_mutation_has_a_family_a_qualifier_and_a_value(batch):
    [change] = batch
    fields = [(it.family, it.qualifier, it.value) for it in change.mutations]
    assert fields == [(row[1], row[2], row[4] or row[3]) for row in ROWS]


def test_mutations_suit_match(batch):
    seen = []
    for mutation in next(iter(batch)).mutations:
        match mutation:
            case SetCell("f", qualifier, value):
                seen.append((qualifier, value))
            case DeleteFromColumn(end_timestamp_micros=None) | DeleteFromRow():
                seen.append("all")
            case AddToCell(value=int(number)):
                seen.append(number)
    assert seen == [(b"\xffq", b"\x00\xfe"), "all", "all", -5]


def test_a_change_shows_what_it_holds():
    change = Change(b"k", [DeleteFromFamily("f")], commit_timestamp_nanos=1_500)
    assert repr(change) == (
        "<Change b'k' USER at 1970-01-01T00:00:00.000001+00:00: [DeleteFromFamily(family='f')]>"
    )


def through_duckdb(batch):
    return duckdb.sql("from batch").to_arrow_table().to_pylist()


@pytest.mark.parametrize(
    "read",
    [
        lambda batch: pyarrow.record_batch(batch).to_pylist(),
        lambda batch: pyarrow.table(batch).to_pylist(),
        lambda batch: polars.DataFrame(batch).to_dicts(),
        through_duckdb,
    ],
    ids=["record_batch", "table", "polars", "duckdb"],
)
def test_arrow_has_a_row_for_each_mutation(batch, read):
    [change] = batch
    shared = {
        "row_key": b"\x00\xff",
        "type": "USER",
        "commit_timestamp": change.commit_timestamp,
        "source_cluster_id": change.source_cluster_id,
        "tiebreaker": change.tiebreaker,
        "generation": change.generation,
        "change_index": 0,
    }
    assert read(batch) == [shared | dict(zip(COLUMNS.split(), row, strict=True)) for row in ROWS]


def test_arrow_and_objects_agree_across_partitions_and_outlive_them(orders):
    for key in "258":
        orders.split(key)
    for serial in range(2000):
        orders.write(f"{serial % 10}-{serial}", {f"f:{n}": "v" for n in range(serial % 3 + 1)})
    tables, expected = [], []
    with orders.consumer() as consumer:
        for batch in consumer:
            tables.append(pyarrow.table(batch))
            for index, change in enumerate(batch):
                expected += [(change.row_key, index, it.qualifier) for it in change.mutations]
    del batch, consumer
    gc.collect()
    table = pyarrow.concat_tables(tables)
    table.validate(full=True)
    columns = table.select(["row_key", "change_index", "qualifier"]).to_pydict().values()
    assert list(zip(*columns, strict=True)) == expected
    assert len(expected) == 3999
