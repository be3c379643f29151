"""Reads an insert delta with Apache ORC's C++ library, and compares it with JSON lines.

Arguments: the ORC file, the JSON lines, and the codec's name.
"""

import base64
import datetime
import decimal
import json
import struct
import sys

import pyorc
from pyorc import TypeKind

decimal.getcontext().prec = 60
EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


class Nanoseconds(pyorc.converters.TimestampConverter):
    """The reader rounds a maximum up, which can take it past Python's last year."""

    @staticmethod
    def from_orc(seconds, nanoseconds, timezone):
        return seconds * 10**9 + nanoseconds


def typed(value, kind):
    """The value that the C++ reader should give for this JSON."""
    if value is None:
        return None
    match kind.kind:
        case TypeKind.STRUCT:
            return {name: typed(value[name], field) for name, field in kind.fields.items()}
        case TypeKind.LIST:
            return [typed(item, kind.type) for item in value]
        case TypeKind.MAP:
            return {key: typed(item, kind.value) for key, item in value.items()}
        case TypeKind.FLOAT:
            return struct.unpack("f", struct.pack("f", float(value)))[0]
        case TypeKind.DOUBLE:
            return float(value)
        case TypeKind.CHAR:
            return value.ljust(kind.max_length)
        case TypeKind.BINARY:
            return base64.b64decode(value)
        case TypeKind.DATE:
            return datetime.date.fromisoformat(value)
        case TypeKind.TIMESTAMP | TypeKind.TIMESTAMP_INSTANT:
            time = datetime.datetime.fromisoformat(value).replace(tzinfo=datetime.UTC)
            return (time - EPOCH) // datetime.timedelta(microseconds=1) * 1000
    return value


def check_statistics(source, kind, values):
    """Checks a column of a file or a stripe, and the columns within it."""
    present = [value for value in values if value is not None]
    stated = source[kind.column_id].statistics
    assert stated["number_of_values"] == len(present), (kind, stated)
    assert stated["has_null"] == (len(present) < len(values)), (kind, stated)
    match kind.kind:
        case TypeKind.STRUCT:
            for name, field in kind.fields.items():
                check_statistics(source, field, [value[name] for value in present])
        case TypeKind.LIST:
            check_statistics(source, kind.type, [item for value in present for item in value])
        case TypeKind.MAP:
            check_statistics(source, kind.key, [key for value in present for key in value])
            check_statistics(source, kind.value, [v for value in present for v in value.values()])
        case TypeKind.BOOLEAN:
            assert stated["true_count"] == sum(present), stated
        case TypeKind.BINARY:
            assert stated["total_length"] == sum(map(len, present)), stated
        case TypeKind.TIMESTAMP | TypeKind.TIMESTAMP_INSTANT:
            for name, actual in ("minimum", min(present)), ("maximum", max(present)):
                # pyorc gets the fraction of a statistic before 1970 wrong.
                assert abs(stated[name] - actual) <= (10**6 if actual > 0 else 2 * 10**9), stated
        case _:
            assert (stated["minimum"], stated["maximum"]) == (min(present), max(present)), stated
            if kind.kind in (TypeKind.BYTE, TypeKind.SHORT, TypeKind.INT, TypeKind.LONG):
                assert stated["sum"] == sum(present), stated


def main(path, lines, codec):
    with open(path, "rb") as file, open(lines, encoding="utf-8") as source:
        times = dict.fromkeys([TypeKind.TIMESTAMP, TypeKind.TIMESTAMP_INSTANT], Nanoseconds)
        reader = pyorc.Reader(file, struct_repr=pyorc.StructRepr.DICT, converters=times)
        assert reader.compression.name == codec.upper()
        events = list(reader)
        rows = [json.loads(line, parse_float=decimal.Decimal) for line in source]
        for number, (event, row) in enumerate(zip(events, rows, strict=True)):
            expected = {
                "operation": 0,
                "originalTransaction": 1,
                "bucket": 536870912,
                "rowId": number,
                "currentTransaction": 1,
                "row": typed(row, reader.schema.fields["row"]),
            }
            assert event == expected, (event, expected)

        assert reader.row_index_stride * reader.num_of_stripes < len(events)
        for number in range(len(events) - 1, 0, -311):
            reader.seek(number)
            assert next(reader) == events[number], number

        check_statistics(reader, reader.schema, events)
        assert reader.num_of_stripes > 1
        index = ""
        for stripe in reader.iter_stripes():
            end = stripe.row_offset + len(stripe)
            index += f"1,536870912,{end - 1};"
        assert reader.user_metadata["hive.acid.key.index"] == index.encode()


main(*sys.argv[1:])
