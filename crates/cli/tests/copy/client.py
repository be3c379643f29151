"""Fills, writes to and reads a table with Google's client, and applies braidstream's lines.

client.py TABLE fill SEED | write SEED | read | apply FILE
"""

import base64
import json
import os
import random
import select
import sys

import grpc
from google.cloud import bigtable_admin_v2, bigtable_v2
from google.cloud.bigtable import data
from google.cloud.bigtable_admin_v2.services.bigtable_table_admin.transports import (
    BigtableTableAdminGrpcTransport,
)
from google.cloud.bigtable_v2.services.bigtable.transports import BigtableGrpcTransport

# Without it the client would call Google.
ADDRESS = os.environ["BIGTABLE_EMULATOR_HOST"]
INSTANCE = "projects/p/instances/i"
TABLE = sys.argv[1]
NAME = f"{INSTANCE}/tables/{TABLE}"
ROWS = 400
MAPPED = [("a", b"x"), ("b", b"y"), ("a", b"count"), ("sums", b"n")]


def admin():
    transport = BigtableTableAdminGrpcTransport(channel=grpc.insecure_channel(ADDRESS))
    return bigtable_admin_v2.BigtableTableAdminClient(transport=transport)


def stub():
    transport = BigtableGrpcTransport(channel=grpc.insecure_channel(ADDRESS))
    return bigtable_v2.BigtableClient(transport=transport)


def mutation():
    """Timestamps are drawn from a few, so versions come out of order and deletes uncover them."""
    family, qualifier = random.choice("ab"), random.choice([b"x", b"y", b"z"])
    column = {"family_name": family, "column_qualifier": qualifier}
    time = random.randrange(1, 6) * 1000
    total = {
        "family_name": "sums",
        "column_qualifier": {"raw_value": b"n"},
        "timestamp": {"raw_timestamp_micros": random.choice([1000, 2000])},
    }
    value, number = b"%d" % random.randrange(10**6), random.randrange(-5, 50)
    span = {"start_timestamp_micros": time, "end_timestamp_micros": random.choice([0, time + 2000])}
    choices = [
        (9, {"set_cell": {**column, "timestamp_micros": time, "value": value}}),
        (1, {"set_cell": {**column, "timestamp_micros": -1, "value": value}}),
        (4, {"add_to_cell": {**total, "input": {"int_value": number}}}),
        (1, {"merge_to_cell": {**total, "input": {"raw_value": number.to_bytes(8, signed=True)}}}),
        (3, {"delete_from_column": {**column, "time_range": span}}),
        (1, {"delete_from_family": {"family_name": random.choice(["a", "b", "sums"])}}),
        (0.5, {"delete_from_row": {}}),
    ]
    return random.choices([it for _, it in choices], [weight for weight, _ in choices])[0]


def mutations(most):
    return [mutation() for _ in range(random.randint(1, most))]


def fill():
    int64 = {"int64_type": {"encoding": {"big_endian_bytes": {}}}}
    sums = {"value_type": {"aggregate_type": {"input_type": int64, "sum": {}}}}
    table = {"column_families": {"a": {}, "b": {}, "sums": sums}}
    admin().create_table({"parent": INSTANCE, "table_id": TABLE, "table": table})
    entries = [{"row_key": b"row-%d" % row, "mutations": mutations(12)} for row in range(ROWS)]
    for reply in stub().mutate_rows({"table_name": NAME, "entries": entries}):
        assert all(entry.status.code == 0 for entry in reply.entries), reply


def write():
    """Until standard input is closed."""
    client, tables = stub(), admin()
    print("writing", file=sys.stderr, flush=True)
    while not select.select([sys.stdin], [], [], 0.01)[0]:
        key = b"row-%d" % random.randrange(random.choice([5, ROWS + 50]))
        row, dice = {"table_name": NAME, "row_key": key}, random.random()
        if dice < 0.005:
            prefix = b"row-%d" % random.randrange(10, 45)
            tables.drop_row_range({"name": NAME, "row_key_prefix": prefix})
        elif dice < 0.15:
            rule = {"family_name": "a", "column_qualifier": b"count", "increment_amount": 1}
            client.read_modify_write_row({**row, "rules": [rule]})
        elif dice < 0.25:
            branches = {"true_mutations": mutations(2), "false_mutations": mutations(2)}
            has_b = {"family_name_regex_filter": "b"}
            client.check_and_mutate_row({**row, "predicate_filter": has_b, **branches})
        else:
            client.mutate_row({**row, "mutations": mutations(3)})


def listed(rows):
    return {
        key: [[*map(repr, place), value.hex()] for place, value in sorted(cells.items())]
        for key, cells in rows.items()
        if cells
    }


def newest(cells, column):
    versions = sorted((place[2], value) for place, value in cells.items() if place[:2] == column)
    if not versions:
        return None
    value = versions[-1][1]
    return value.decode() if column in MAPPED[:2] else int.from_bytes(value, signed=True)


def read():
    with data.BigtableDataClient(project="p") as client:
        found = client.get_table("i", TABLE).read_rows(data.ReadRowsQuery())
    rows = {
        row.row_key.decode(): {
            (it.family, it.qualifier, it.timestamp_micros): it.value for it in row
        }
        for row in found
    }
    values = {key: [newest(cells, column) for column in MAPPED] for key, cells in rows.items()}
    values = {key: row for key, row in values.items() if row != [None] * len(MAPPED)}
    print(json.dumps({"cells": listed(rows), "newest": values}))


def is_deleted(place, delete):
    family, qualifier, time = place
    end = delete.get("end_timestamp_micros")
    return (
        delete.get("family", family) == family
        and delete.get("qualifier", qualifier.decode()) == qualifier.decode()
        and delete.get("start_timestamp_micros", time) <= time
        and (end is None or time < end)
    )


def apply(path):
    rows = {}
    with open(path, "rb") as lines:
        for line in lines:
            try:
                change = json.loads(line)
            except ValueError:
                continue  # A kill has cut it.
            cells = rows.setdefault(change["row_key"], {})
            for it in change["mutations"]:
                if it["op"] == "set_cell":
                    place = it["family"], it["qualifier"].encode(), it["timestamp_micros"]
                    encoded = base64.b64decode(it.get("value_base64", ""))
                    cells[place] = it["value"].encode() if "value" in it else encoded
                    continue
                assert it["op"].startswith("delete_from_"), line
                for place in [place for place in cells if is_deleted(place, it)]:
                    del cells[place]
    print(json.dumps(listed(rows)))


match sys.argv[2:]:
    case ["fill", seed]:
        random.seed(seed)
        fill()
    case ["write", seed]:
        random.seed(f"write {seed}")
        write()
    case ["read"]:
        read()
    case ["apply", path]:
        apply(path)
    case _:
        sys.exit(__doc__)
