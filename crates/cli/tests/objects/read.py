"""Prints the records that a reader finds, as JSON lines. Bytes come out as Latin-1.

read.py duckdb QUERY
read.py pyarrow FOLDER
read.py avro FOLDER [READER_SCHEMA]
"""

import json
import sys
from pathlib import Path


def duckdb(query):
    import duckdb

    settings = {"autoinstall_known_extensions": False, "threads": 1}
    return duckdb.connect(config=settings).sql(query).to_arrow_table().to_pylist()


def pyarrow(folder):
    import pyarrow.dataset

    return pyarrow.dataset.dataset(folder, partitioning="hive").to_table().to_pylist()


def avro(folder, schema="null"):
    import fastavro

    for path in sorted(Path(folder).glob("*/*/*.avro")):
        with path.open("rb") as file:
            yield from fastavro.reader(file, json.loads(schema))


def text(value):
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


for record in {"duckdb": duckdb, "pyarrow": pyarrow, "avro": avro}[sys.argv[1]](*sys.argv[2:]):
    print(json.dumps(record, default=text))
