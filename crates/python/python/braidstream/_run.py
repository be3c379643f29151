"""One run of a consumer, from `with` to its end, and the loops over it.

Waits in the native half last a moment and take nothing. So Python sees signals between them, and a
wait that is cancelled loses no batch.
"""

import asyncio
import logging
import math
import os
import threading
import time
from collections.abc import AsyncIterator, Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import ClassVar

from . import _native
from ._batch import Batch
from ._errors import Error, UsageError

logger = logging.getLogger("braidstream")

# How long Ctrl-C and cancellation wait for the store.
_HURRIED_SECONDS = 0.5


class Run:
    # The process that has had a run. SQLite's locks and the thread that fetches tokens outlast a
    # run, and a child would inherit their state without them.
    _opened_in: ClassVar[int | None] = None

    def __init__(self, settings: _native.Settings, name: str) -> None:
        if Run._opened_in not in (None, os.getpid()):
            raise UsageError(
                "this process was forked from one that had opened a consumer, so it cannot open "
                'one; fork first, or start processes with the "spawn" method'
            )
        Run._opened_in = os.getpid()
        self.worker = _native.Worker(settings)
        self.is_closed = False
        self.loop: Loop | None = None
        self._failure: Error | None = None
        self._process = os.getpid()
        # In asyncio's own pool, the waits would take threads from the handler.
        self._waiter = ThreadPoolExecutor(1, "braidstream-waiter")
        self._logs = threading.Thread(
            target=_forward, args=(self.worker.logs(), name), name="braidstream-logs", daemon=True
        )
        self._logs.start()

    def is_inherited(self) -> bool:
        return self._process != os.getpid()

    async def wait(self, wait: Callable[[], bool]) -> bool:
        return await asyncio.get_running_loop().run_in_executor(self._waiter, wait)

    def raise_failure(self) -> None:
        """Every loop raises it, so that none can take a failure for the end time."""
        self._failure = self._failure or self.worker.take_error()
        if self._failure is not None:
            raise self._failure

    def close(self, cause: BaseException | None) -> None:
        """`cause` is the exception that is on its way out of the `with` block."""
        if self.is_inherited():
            return
        deadline = self._begin_closing(cause)
        while not self.worker.wait_to_end() and time.monotonic() < deadline:
            pass
        self._finish_closing(cause)

    async def aclose(self, cause: BaseException | None) -> None:
        if self.is_inherited():
            return
        deadline = self._begin_closing(cause)
        while not await self.wait(self.worker.wait_to_end) and time.monotonic() < deadline:
            pass
        self._finish_closing(cause)

    def _begin_closing(self, cause: BaseException | None) -> float:
        self.is_closed, self.loop = True, None
        self.worker.close()
        is_hurried = isinstance(cause, KeyboardInterrupt | asyncio.CancelledError)
        return time.monotonic() + (_HURRIED_SECONDS if is_hurried else math.inf)

    def _finish_closing(self, cause: BaseException | None) -> None:
        self._waiter.shutdown(wait=False)
        if not self.worker.has_ended():
            logger.warning(
                "not waiting for the store; if this process exits now, the last changes are "
                "repeated once its lease has run out"
            )
            return
        self._logs.join()
        if (unheard := self.worker.take_error()) is None:
            return
        if cause is None:
            raise unheard
        logger.error("the consumer has failed too: %s", unheard)


class Loop(Iterator[Batch], AsyncIterator[Batch]):
    """Acknowledges only the batch that it gave out itself.

    So a new loop begins with the batch that an exception or a `break` left unacknowledged. Every
    `for` is a new loop, even over an iterator that was kept.
    """

    def __init__(self, run: Run, is_stopping: Callable[[], bool]) -> None:
        self._run = run
        self._is_stopping = is_stopping
        self._given: Batch | None = None
        self._asking = threading.Lock()
        run.loop = self

    def __iter__(self) -> "Loop":
        return Loop(self._run, self._is_stopping)

    def __aiter__(self) -> "Loop":
        return Loop(self._run, self._is_stopping)

    def __next__(self) -> Batch:
        with self._alone():
            self._acknowledge()
            while self._goes_on():
                if self._run.worker.wait_for_batch() and (batch := self._take()):
                    return batch
        raise StopIteration

    async def __anext__(self) -> Batch:
        with self._alone():
            self._acknowledge()
            while self._goes_on():
                is_ready = await self._run.wait(self._run.worker.wait_for_batch)
                if is_ready and (batch := self._take()):
                    return batch
        raise StopAsyncIteration

    @contextmanager
    def _alone(self) -> Generator[None, None, None]:
        if not self._asking.acquire(blocking=False):
            raise UsageError(
                "another thread or task is waiting for this loop's next batch; to work in "
                "parallel, open several consumers with one name"
            )
        try:
            yield
        finally:
            self._asking.release()

    def _acknowledge(self) -> None:
        self._check()
        if self._given is not None:
            self._given.ack()
            self._given = None

    def _goes_on(self) -> bool:
        self._check()
        if self._run.worker.has_ended():
            self._run.raise_failure()
            return False
        return not self._is_stopping()

    def _take(self) -> Batch | None:
        self._check()
        if (native := self._run.worker.batch()) is not None:
            self._given = Batch(native)
        return self._given

    def _check(self) -> None:
        if self._run.is_closed:
            raise UsageError("the consumer is closed; loop over it inside its with block")
        if self._run.loop is not self:
            raise UsageError(
                "a later loop over this consumer has taken over; to work in parallel, open "
                "several consumers with one name"
            )


def _forward(logs: _native.Logs, name: str) -> None:
    while (lines := logs.take()) is not None:
        for level, text in lines:
            logger.log(level, "%s", text, extra={"consumer": name})
