"""Reads every partition with our own package, which stores its positions in SQLite.

It takes the server's URL, and prints a line for each 100 changes. It adds up the lengths of all keys
and values: in a loop, or with --arrow, in pyarrow.
"""

import sys

import braidstream


def through_objects(batch: braidstream.Batch) -> int:
    size = 0
    for change in batch:
        size += len(change.row_key)
        for mutation in change.mutations:
            if isinstance(value := mutation.value, bytes):
                size += len(value)
    return size


def through_arrow(batch: braidstream.Batch) -> int:
    # Here, so that the other contender's memory does not include it.
    import pyarrow
    from pyarrow import compute

    table = pyarrow.record_batch(batch)
    lengths = (compute.binary_length(table[name]) for name in ["row_key", "value"])
    return sum(compute.sum(column).as_py() for column in lengths)


def main() -> None:
    size_of = through_arrow if "--arrow" in sys.argv else through_objects
    untold = 0
    with braidstream.Consumer("p", "i", "t", endpoint=sys.argv[1]) as consumer:
        for batch in consumer:
            assert size_of(batch) > len(batch)
            lines, untold = divmod(untold + len(batch), 100)
            print(end="\n" * lines, flush=True)


if __name__ == "__main__":
    main()
