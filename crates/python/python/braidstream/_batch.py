"""The changes that are handled, and acknowledged, together."""

from collections.abc import Iterator
from typing import Any

from . import _native
from ._changes import Change


class Batch:
    """Changes from one or more partitions. Those of one key are in stream order.

    It is never empty, can be read many times, and stays readable after its consumer has closed.
    pyarrow, Polars and DuckDB take it as a table: of its mutations, or with typed columns, of its
    `rows`.
    """

    __module__ = "braidstream"

    def __init__(self, native: _native.Batch) -> None:
        self._native = native
        self._is_acknowledged = False

    def __len__(self) -> int:
        return len(self._native)

    def __iter__(self) -> Iterator[Change]:
        return self._native.changes()

    def rows(self) -> list[dict[str, Any]]:
        """With typed columns, the last state of each row: `row_key`, the columns and `__deleted`."""
        return self._native.rows()

    def ack(self) -> None:
        """Says that the batch is handled, as asking for the next one does.

        The stored positions may then pass it. Calling it again does nothing.
        """
        if not self._is_acknowledged:
            self._native.ack()
            self._is_acknowledged = True

    @property
    def lease_lapsed(self) -> bool:
        """Whether another worker may have delivered newer changes of these keys by now."""
        return self._native.has_lapsed()

    # A reader casts for itself if the schema is not the one that it requested.
    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]:
        return self._native.arrow_array()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._native.arrow_stream()

    def __repr__(self) -> str:
        changes = "1 change" if len(self) == 1 else f"{len(self)} changes"
        return f"<Batch of {changes}, {'' if self._is_acknowledged else 'not '}acknowledged>"
