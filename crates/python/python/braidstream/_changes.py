"""What happened to a row.

Every mutation has `family`, `qualifier` and `value`, which are `None` where it has no such thing.
The native half passes the fields by position.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import ClassVar, Literal, TypeAlias

from ._values import from_micros

# The classes are not frozen, since that would double the cost of a change.


@dataclass(slots=True)
class SetCell:
    """Writes one cell. In a test's write, a timestamp of -1 stands for now."""

    family: str
    qualifier: bytes
    value: bytes
    timestamp_micros: int = -1


@dataclass(slots=True)
class DeleteFromColumn:
    """Deletes a column's cells from the start timestamp up to, but not including, the end."""

    family: str
    qualifier: bytes
    start_timestamp_micros: int = 0
    end_timestamp_micros: int | None = None
    value: ClassVar[None] = None


@dataclass(slots=True)
class DeleteFromFamily:
    """Deletes the row's cells in one family."""

    family: str
    qualifier: ClassVar[None] = None
    value: ClassVar[None] = None


@dataclass(slots=True)
class DeleteFromRow:
    """Deletes the row. Bigtable normally sends a `DeleteFromFamily` for each family instead."""

    family: ClassVar[None] = None
    qualifier: ClassVar[None] = None
    value: ClassVar[None] = None


@dataclass(slots=True)
class AddToCell:
    """Adds an input to an aggregate cell. Applying it twice counts it twice."""

    family: str
    qualifier: bytes
    value: int | bytes | None
    timestamp_micros: int = -1


@dataclass(slots=True)
class MergeToCell:
    """Merges an accumulated state into an aggregate cell."""

    family: str
    qualifier: bytes
    value: int | bytes | None
    timestamp_micros: int = -1


Mutation: TypeAlias = (
    SetCell | DeleteFromColumn | DeleteFromFamily | DeleteFromRow | AddToCell | MergeToCell
)


@dataclass(slots=True, repr=False)
class Change:
    """Everything that one write did, atomically, to one row."""

    row_key: bytes
    mutations: list[Mutation]
    """In the order in which they were applied."""
    type: Literal["USER", "GARBAGE_COLLECTION", "BACKFILL", "ROW"] = "USER"
    """The last two are whole rows: a `DeleteFromRow`, and then a `SetCell` for each cell."""
    commit_timestamp_nanos: int = 0
    source_cluster_id: str = ""
    """The cluster that took the write. Empty for garbage collection."""
    tiebreaker: int = 0
    """Settles writes to one cell from several clusters at one commit time: the larger wins."""
    generation: int = 0
    """It only rises for a key, so a change with a lower one than was seen before is stale."""

    @property
    def commit_timestamp(self) -> datetime:
        """When the write was committed, in UTC, rounded down to a microsecond."""
        return from_micros(self.commit_timestamp_nanos // 1000)

    def __repr__(self) -> str:
        when = self.commit_timestamp.isoformat()
        return f"<Change {self.row_key!r} {self.type} at {when}: {self.mutations!r}>"
