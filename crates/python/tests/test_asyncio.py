import asyncio
from pathlib import Path

import pytest

from braidstream import ConfigError, Consumer, UsageError


async def keys(consumer):
    async with consumer:
        return [change.row_key async for batch in consumer for change in batch]


def test_a_cancelled_handler_leaves_its_batch(orders):
    async def handle(at_b):
        async with orders.consumer(store=Path("s.db"), batch_bytes=1) as consumer:
            async for batch in consumer:
                if next(iter(batch)).row_key == b"b":
                    at_b.set()
                    await asyncio.Future()

    async def main():
        at_b = asyncio.Event()
        handler = asyncio.create_task(handle(at_b))
        await at_b.wait()
        handler.cancel()
        await asyncio.wait([handler])
        return await keys(orders.consumer(store=Path("s.db")))

    for key in "abc":
        orders.write(key, {"f:q": "v"})
    assert asyncio.run(main()) == [b"b", b"c"]


def test_a_wait_that_times_out_loses_no_batch(orders):
    async def main():
        async with orders.consumer(end_time=None) as consumer:
            batches = aiter(consumer)
            for key in [b"a", b"b", b"c"]:
                with pytest.raises(asyncio.TimeoutError):
                    await asyncio.wait_for(anext(batches), 0.01)
                orders.write(key, {"f:q": "v"})
                await asyncio.sleep(0.05)
                assert [change.row_key for change in await anext(batches)] == [key]

    asyncio.run(main())


def test_a_second_loop_over_a_kept_iterator_begins_with_the_batch_that_was_left(orders):
    async def main():
        async with orders.consumer(batch_bytes=1) as consumer:
            batches = aiter(consumer)
            async for _ in batches:
                break
            return [change.row_key async for batch in batches for change in batch]

    for key in "ab":
        orders.write(key, {"f:q": "v"})
    assert asyncio.run(main()) == [b"a", b"b"]


def test_a_task_cannot_acknowledge_the_batch_of_another(orders):
    async def fail(batches, holds, may_fail):
        async for _ in batches:
            holds.set()
            await may_fail.wait()
            raise LookupError

    async def main():
        holds, may_fail = asyncio.Event(), asyncio.Event()
        async with orders.consumer(store=Path("s.db"), batch_bytes=1) as consumer:
            batches = aiter(consumer)
            first = aiter(batches)
            (await anext(first)).ack()
            other = asyncio.create_task(fail(batches, holds, may_fail))
            await holds.wait()
            with pytest.raises(UsageError, match="a later loop"):
                await anext(first)
            may_fail.set()
            with pytest.raises(LookupError):
                await other
        return await keys(orders.consumer(store=Path("s.db")))

    for key in "abcd":
        orders.write(key, {"f:q": "v"})
    assert asyncio.run(main()) == [b"b", b"c", b"d"]


def test_tasks_cannot_wait_on_one_iterator(orders):
    async def main():
        async with orders.consumer() as consumer:
            batches = aiter(consumer)
            return await asyncio.gather(anext(batches), anext(batches), return_exceptions=True)

    orders.write("a", {"f:q": "v"})
    batch, refusal = asyncio.run(main())
    assert len(batch) == 1
    assert isinstance(refusal, UsageError)


def test_consumers_wait_side_by_side(braidstream_emulator):
    tables = [braidstream_emulator.table(f"table-{number}") for number in range(10)]

    async def first(table, everyone):
        async with table.consumer(end_time=None) as consumer:
            everyone.append(table)
            if len(everyone) == len(tables):
                for each in tables:
                    each.write("a", {"f:q": "v"})
            return len(await anext(aiter(consumer)))

    async def main():
        everyone = []
        return await asyncio.gather(*(first(table, everyone) for table in tables))

    assert asyncio.run(main()) == [1] * 10


def test_a_failure_to_open_is_raised():
    with pytest.raises(ConfigError, match="no such table"):
        asyncio.run(keys(Consumer("project", "instance", "missing")))
