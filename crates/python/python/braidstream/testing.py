"""A change-stream server in the test's own process, whose partitions move on request.

With pytest, ask for the fixture `braidstream_emulator`. Every `Consumer` that is then made without
an endpoint reads from it, in subprocesses too.
"""

from collections.abc import Mapping
from contextlib import AbstractContextManager, closing
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Literal

from . import _native
from ._changes import Mutation, SetCell
from ._consumer import Consumer
from ._errors import ConfigError
from ._status import KeyRange
from ._values import from_micros

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["Emulator", "Table"]


class Emulator:
    """Serves on a free port of 127.0.0.1 until it is closed, or its `with` block ends.

    Args:
        upstream: Google's emulator, as `HOST:PORT`. It then gets the data and admin calls, and each
            write that it accepts becomes a change.
    """

    def __init__(self, *, upstream: str | None = None) -> None:
        self._native = _native.Emulator(upstream)
        self._address = self._native.address()
        self._tables: dict[str, Table] = {}

    @property
    def address(self) -> str:
        """Its `HOST:PORT`, for `BIGTABLE_EMULATOR_HOST`."""
        return self._address

    @property
    def endpoint(self) -> str:
        """Its URL, for `Consumer(endpoint=...)`."""
        return f"http://{self._address}"

    def table(self, name: str) -> "Table":
        """The table of this name, which is created if there is none.

        A bare id such as `orders` is served in every project and instance. The upstream's tables
        have whole names, such as `projects/p/instances/i/tables/orders`.
        """
        if name not in self._tables:
            self._tables[name] = Table(self._native.table(name), name, self.endpoint)
        return self._tables[name]

    def close(self) -> None:
        """Stops the server."""
        self._native.close()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Emulator at {self.endpoint}>"


class Table:
    """One table's change stream, from `Emulator.table`. Keys and values that are text are UTF-8."""

    def __init__(self, native: _native.Table, name: str, endpoint: str) -> None:
        self._native = native
        self._name = name
        self._endpoint = endpoint
        self._created = self.now()

    def write(
        self, row_key: str | bytes, *mutations: Mutation | Mapping[str, str | bytes]
    ) -> datetime:
        """Commits one change now, and gives its commit time, which is later than any before.

        A mapping such as `{"items:pears": "3"}` stands for a `SetCell` for each of its entries.
        """
        written: list[Mutation] = []
        for mutation in mutations:
            if isinstance(mutation, Mapping):
                written += (_set_cell(column, value) for column, value in mutation.items())
            else:
                written.append(mutation)
        if not written:
            raise ConfigError("a write needs at least one mutation")
        return from_micros(self._native.write(row_key, written))

    def split(self, key: str | bytes) -> bool:
        """Starts a new partition at `key`. False if one starts there already."""
        return self._native.split(key)

    def merge(self, key: str | bytes) -> bool:
        """Joins the two partitions that meet at `key`. False if none do."""
        return self._native.merge(key)

    def partitions(self) -> list[KeyRange]:
        """The partitions, in key order."""
        return self._native.partitions()

    def churn(
        self, every: timedelta = timedelta(milliseconds=50), *, seed: int = 0
    ) -> AbstractContextManager[object, None]:
        """Keeps splitting and merging the partitions, for the length of a `with` block."""
        return closing(self._native.churn(every, seed))

    def refuse(
        self, status: Literal["unavailable", "permission-denied"]
    ) -> AbstractContextManager[object, None]:
        """Ends every call with this status, for the length of a `with` block."""
        return closing(self._native.refuse(status))

    def expire(self) -> None:
        """Puts every change and position so far past retention."""
        self._native.expire()

    def now(self) -> datetime:
        """A moment after every write so far and before every later one."""
        return from_micros(self._native.now_micros())

    def consumer(self, **keywords: Any) -> Consumer:
        """A `Consumer` of what has been written so far, whose loop ends after that.

        The keywords are `Consumer`'s. With `end_time=None` it reads on. Its store is `memory`
        unless one is given.
        """
        defaults: dict[str, Any] = {
            "endpoint": self._endpoint,
            "store": "memory",
            "start_time": self._created,
            "end_time": self.now(),
            # A run reads on for one heartbeat after its end time.
            "heartbeat": timedelta(milliseconds=20),
        }
        ids = self._name.split("/")[1::2] or ["project", "instance", self._name]
        return Consumer(*ids, **(defaults | keywords))

    def __repr__(self) -> str:
        return f"<Table {self._name!r} at {self._endpoint}>"


def _set_cell(column: str, value: str | bytes) -> SetCell:
    family, colon, qualifier = column.partition(":")
    if not (family and colon):
        raise ConfigError(f"the column {column!r} is not FAMILY:QUALIFIER")
    return SetCell(family, qualifier.encode(), value.encode() if isinstance(value, str) else value)
