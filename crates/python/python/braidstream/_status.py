"""What a consumer is doing, as far as its store knows.

The native half passes the fields by position.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal


@dataclass(frozen=True, slots=True)
class KeyRange:
    """The keys from `start` up to, but not including, `end`. `None` is the end of the table."""

    start: bytes
    end: bytes | None


@dataclass(frozen=True, slots=True)
class Worker:
    """A worker with a lease. One that crashed stays until another deletes its row."""

    id: str
    label: str
    """Its host and process."""
    lease: timedelta


@dataclass(frozen=True, slots=True)
class Partition:
    """A range that is read, or free to be."""

    range: KeyRange
    generation: int
    owner: str | None
    """The id of the worker that holds it."""
    watermark: datetime
    finished: datetime | None
    """The end time that it was read up to, if it has not been opened since."""


@dataclass(frozen=True, slots=True)
class ParkedShare:
    """One parent's part of a child that waits for the rest of a merge."""

    range: KeyRange
    child: KeyRange
    watermark: datetime


@dataclass(frozen=True, slots=True)
class Stall:
    """Keys whose watermark has not advanced for longer than `stall_after`."""

    range: KeyRange
    waits_for: Literal["sink", "store", "server", "merge", "worker"]
    """The sink is the handler."""
    since: datetime


@dataclass(frozen=True, slots=True)
class BackfillProgress:
    """A backfill that has not ended. Its figures are rough, and `None` until they are known."""

    ranges_left: int
    fraction: float | None
    """The part of the table that has been scanned, from 0 to below 1."""
    time_left: timedelta | None


@dataclass(frozen=True, slots=True)
class Status:
    """One reading of the store. It is no snapshot: a position that was moving may be missed."""

    source: str
    """The full name of the table."""
    destination: str
    watermark: datetime
    """The low watermark of the whole stream."""
    workers: list[Worker]
    partitions: list[Partition]
    parked: list[ParkedShare]
    gaps: list[KeyRange]
    """The ranges that are in no partition. Parked shares lie in them."""
    stalls: list[Stall]
    unlisted_stalls: int
    """How many more stalls the workers have found than fit in their rows."""
    backfill: BackfillProgress | None
