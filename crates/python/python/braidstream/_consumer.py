"""One worker of a consumer."""

import os
from collections.abc import AsyncIterator, Iterable, Iterator
from datetime import datetime, timedelta
from types import TracebackType
from typing import TYPE_CHECKING, Literal, NoReturn

from . import _keywords as check
from . import _native
from ._batch import Batch
from ._errors import UsageError
from ._run import Loop, Run
from ._status import Status
from ._values import from_micros

if TYPE_CHECKING:
    from typing_extensions import Self


class Consumer:
    """Reads one table's change stream, alone or beside others of the same store and name.

    Enter it once, by `with` or `async with`, and loop over its batches. A batch is acknowledged
    when the loop asks for the next, or by `Batch.ack`. Leaving the block stores the positions and
    releases the partitions, and whatever was not acknowledged is delivered again.

    Args:
        store: Where positions are kept: `sqlite:PATH` or a `Path`, `postgres://...`,
            `bigtable://...` or `memory`.
        name: The consumer's name in the store; the table's unless set.
        endpoint: Another server than Google's, or than the one in `BIGTABLE_EMULATOR_HOST`. With
            `http://`, no credentials are looked for.
        app_profile: It must route to a single cluster.
        start_time: Where a new consumer starts; now unless set. It is ignored on resuming.
        end_time: The loop ends once every key has reached it.
        on_start: Whether to start anew or to resume.
        on_lost_position: What to do if the store has lost the position of some keys.
        destination: Where the handler delivers, in words. It is stored with the filters, and a
            worker that differs is refused.
        reconfigure: Replaces the stored destination and filters. No other worker may be running.
        families: Keeps only these families. `ignore_families` leaves them out.
        qualifiers: Keeps only these columns, each as `"FAMILY:QUALIFIER"`, a qualifier of any
            family, or `(family, qualifier)`. `ignore_qualifiers` leaves them out.
        skip_gc: Leaves out the changes that garbage collection made.
        strip_values: Empties the values.
        backfill: A new consumer first delivers every row that the table has. Keep it on later runs.
        backfill_rate: The most rows a second that this worker's backfill reads.
        backfill_app_profile: Another app profile for its scan, on the stream's cluster.
        rows: Delivers each changed row whole, as it is now, instead of what was done to it.
        dead_letter: A file in which to name a row that is too large to read, instead of failing.
        columns: Typed columns such as `"cf:age=age int"`, or the `Path` of a file with one on each
            line. They imply `rows`, and take no filters; see `Batch.rows`.
        row_key_type: The type of their `row_key`.
        on_bad_value: What to do with a cell that is not of its column's type.
        lease: How long this process may be silent before others take its partitions; 10 seconds.
        checkpoint_every: How often positions are stored; a second.
        heartbeat: How often the server reports progress on an idle partition; a second.
        stall_after: How long keys may stand still before that is logged; 5 minutes.
        stop_timeout: How long a worker that has failed waits for the batch in hand; 5 seconds.
        buffer_bytes: How much may be read and not yet acknowledged; 2 MiB.
        batch_bytes: Where a batch is cut; 512 KiB. Nothing waits to fill one.
    """

    __module__ = "braidstream"

    def __init__(
        self,
        project: str,
        instance: str,
        table: str,
        *,
        store: str | os.PathLike[str] = "sqlite:braidstream.db",
        name: str | None = None,
        endpoint: str | None = None,
        app_profile: str | None = None,
        start_time: datetime | None = None,
        end_time: datetime | None = None,
        on_start: Literal["resume-or-new", "resume-or-fail", "fail-if-exists"] = "resume-or-new",
        on_lost_position: Literal["fail", "rewind"] = "fail",
        destination: str = "",
        reconfigure: bool = False,
        families: str | Iterable[str] = (),
        ignore_families: str | Iterable[str] = (),
        qualifiers: str | bytes | Iterable[check.Qualifier] = (),
        ignore_qualifiers: str | bytes | Iterable[check.Qualifier] = (),
        skip_gc: bool = False,
        strip_values: bool = False,
        backfill: bool = False,
        backfill_rate: int | None = None,
        backfill_app_profile: str | None = None,
        rows: bool = False,
        dead_letter: str | os.PathLike[str] | None = None,
        columns: str | Iterable[str] | os.PathLike[str] | None = None,
        row_key_type: Literal["string", "binary"] = "string",
        on_bad_value: Literal["fail", "null"] = "fail",
        lease: timedelta | None = None,
        checkpoint_every: timedelta | None = None,
        heartbeat: timedelta | None = None,
        stall_after: timedelta | None = None,
        stop_timeout: timedelta | None = None,
        buffer_bytes: int | None = None,
        batch_bytes: int | None = None,
    ) -> None:
        self._settings = _native.Settings(
            project=check.required("project", project, str),
            instance=check.required("instance", instance, str),
            table=check.required("table", table, str),
            store=check.store(store),
            name=check.optional("name", name, str),
            endpoint=check.optional("endpoint", endpoint, str),
            app_profile=check.optional("app_profile", app_profile, str),
            start_time=check.moment("start_time", start_time),
            end_time=check.moment("end_time", end_time),
            on_start=check.required("on_start", on_start, str),
            on_lost_position=check.required("on_lost_position", on_lost_position, str),
            destination=check.required("destination", destination, str),
            reconfigure=check.required("reconfigure", reconfigure, bool),
            families=check.families("families", families),
            ignore_families=check.families("ignore_families", ignore_families),
            qualifiers=check.qualifiers("qualifiers", qualifiers),
            ignore_qualifiers=check.qualifiers("ignore_qualifiers", ignore_qualifiers),
            skip_gc=check.required("skip_gc", skip_gc, bool),
            strip_values=check.required("strip_values", strip_values, bool),
            backfill=check.required("backfill", backfill, bool),
            backfill_rate=check.count("backfill_rate", backfill_rate),
            backfill_app_profile=check.optional("backfill_app_profile", backfill_app_profile, str),
            rows=check.required("rows", rows, bool),
            dead_letter=None if dead_letter is None else os.fspath(dead_letter),
            columns=check.columns(columns),
            row_key_type=check.required("row_key_type", row_key_type, str),
            on_bad_value=check.required("on_bad_value", on_bad_value, str),
            lease=check.span("lease", lease),
            checkpoint_every=check.span("checkpoint_every", checkpoint_every),
            heartbeat=check.span("heartbeat", heartbeat),
            stall_after=check.span("stall_after", stall_after),
            stop_timeout=check.span("stop_timeout", stop_timeout),
            buffer_bytes=check.count("buffer_bytes", buffer_bytes),
            batch_bytes=check.count("batch_bytes", batch_bytes),
        )
        self._source = f"{project}/{instance}/{table}"
        self._name = table if name is None else name
        self._run: Run | None = None
        self._is_stopping = False

    @property
    def name(self) -> str:
        """Its name in the store."""
        return self._name

    @property
    def watermark(self) -> datetime | None:
        """The time before which all workers have acknowledged everything; `None` at first.

        It never goes back. Like the server's, it is an estimate, and older changes may follow.
        """
        micros = None if self._run is None else self._run.worker.watermark_micros()
        return None if micros is None else from_micros(micros)

    def status(self) -> Status:
        """Reads the workers, partitions and stalls from the store, and blocks until it answers."""
        return self._running().worker.status()

    def stop(self) -> None:
        """Ends the loop after the batch in hand. Any thread, or a signal handler, may call it."""
        self._is_stopping = True

    def __enter__(self) -> "Self":
        run = self._start()
        try:
            while not run.worker.wait_to_join() and not self._is_stopping:
                pass
            run.raise_failure()
        except BaseException as cause:
            run.close(cause)
            raise
        return self

    async def __aenter__(self) -> "Self":
        run = self._start()
        try:
            while not await run.wait(run.worker.wait_to_join) and not self._is_stopping:
                pass
            run.raise_failure()
        except BaseException as cause:
            await run.aclose(cause)
            raise
        return self

    def __exit__(
        self, kind: object, cause: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._running().close(cause)

    async def __aexit__(
        self, kind: object, cause: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await self._running().aclose(cause)

    def __iter__(self) -> Iterator[Batch]:
        return Loop(self._running(), lambda: self._is_stopping)

    def __aiter__(self) -> AsyncIterator[Batch]:
        return Loop(self._running(), lambda: self._is_stopping)

    def __reduce__(self) -> NoReturn:
        raise UsageError("a consumer cannot go to another process; open one there, with its name")

    def __repr__(self) -> str:
        # The store's URL may hold a password.
        state = "new" if self._run is None else "closed" if self._run.is_closed else "open"
        return f"<Consumer {self._name!r} of {self._source}, {state}>"

    def _start(self) -> Run:
        if self._run is not None:
            raise UsageError("a consumer can be entered only once; make a new one")
        self._run = Run(self._settings, self._name)
        return self._run

    def _running(self) -> Run:
        if self._run is None:
            raise UsageError("the consumer is not open; write `with Consumer(...) as consumer:`")
        if self._run.is_closed:
            raise UsageError("the consumer is closed; use it inside its with block")
        return self._run
