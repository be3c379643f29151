"""Reads a Bigtable change stream, on one process or many, while its partitions split and merge.

Open a `Consumer` in a `with` block, and loop over its batches. `braidstream.testing` has an
emulator to try that on.
"""

from . import _native
from ._batch import Batch
from ._changes import (
    AddToCell,
    Change,
    DeleteFromColumn,
    DeleteFromFamily,
    DeleteFromRow,
    MergeToCell,
    Mutation,
    SetCell,
)
from ._consumer import Consumer
from ._errors import (
    AccessError,
    ConfigError,
    DataError,
    Error,
    PositionLostError,
    UnavailableError,
    UsageError,
)
from ._status import BackfillProgress, KeyRange, ParkedShare, Partition, Stall, Status, Worker

__version__: str = _native.VERSION

__all__ = [
    "AccessError",
    "AddToCell",
    "BackfillProgress",
    "Batch",
    "Change",
    "ConfigError",
    "Consumer",
    "DataError",
    "DeleteFromColumn",
    "DeleteFromFamily",
    "DeleteFromRow",
    "Error",
    "KeyRange",
    "MergeToCell",
    "Mutation",
    "ParkedShare",
    "Partition",
    "PositionLostError",
    "SetCell",
    "Stall",
    "Status",
    "UnavailableError",
    "UsageError",
    "Worker",
]
