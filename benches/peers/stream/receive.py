"""Receives every partition with Google's client, a thread for each.

It takes the server's port on 127.0.0.1, and prints a line for each 100 changes, or with --json,
each change as a line of JSON. With --touch, it also reads each key and value.
"""

import json
import os
import sys
import threading
from collections.abc import Iterable
from pathlib import Path

import grpc
from google.cloud.bigtable_v2 import BigtableClient, ReadChangeStreamResponse
from google.cloud.bigtable_v2.services.bigtable.transports import BigtableGrpcTransport

TABLE = "projects/p/instances/i/tables/t"


def count(stream: Iterable[ReadChangeStreamResponse]) -> None:
    for received, _ in enumerate(stream, 1):
        if received % 100 == 0:
            print(flush=True)


def touch(stream: Iterable[ReadChangeStreamResponse]) -> None:
    size = 0
    for received, response in enumerate(stream, 1):
        change = ReadChangeStreamResponse.pb(response).data_change
        size += len(change.row_key)
        for chunk in change.chunks:
            size += len(chunk.mutation.set_cell.value)
        if received % 100 == 0:
            print(flush=True)


def print_json(stream: Iterable[ReadChangeStreamResponse]) -> None:
    for response in stream:
        # The message beneath the client's wrapper is several times quicker to read.
        change = ReadChangeStreamResponse.pb(response).data_change
        cells = (chunk.mutation.set_cell for chunk in change.chunks)
        line = {
            "row_key": change.row_key.decode(),
            "type": change.Type.Name(change.type_),
            "source_cluster_id": change.source_cluster_id,
            "commit_timestamp": change.commit_timestamp.ToJsonString(),
            "tiebreaker": change.tiebreaker,
            "mutations": [
                {
                    "op": "set_cell",
                    "family": cell.family_name,
                    "qualifier": cell.column_qualifier.decode(),
                    "timestamp_micros": cell.timestamp_micros,
                    "value": cell.value.decode(),
                }
                for cell in cells
            ],
        }
        sys.stdout.write(json.dumps(line) + "\n")


def main() -> None:
    # With a channel of its own, the client looks for no credentials.
    tls = grpc.ssl_channel_credentials(Path(os.environ["SSL_CERT_FILE"]).read_bytes())
    channel = grpc.secure_channel(f"127.0.0.1:{sys.argv[1]}", tls, [("grpc.enable_http_proxy", 0)])
    client = BigtableClient(transport=BigtableGrpcTransport(channel=channel))
    receive = print_json if "--json" in sys.argv else touch if "--touch" in sys.argv else count
    for listed in client.generate_initial_change_stream_partitions(table_name=TABLE):
        stream = client.read_change_stream({"table_name": TABLE, "partition": listed.partition})
        threading.Thread(target=receive, args=(stream,)).start()


if __name__ == "__main__":
    main()
