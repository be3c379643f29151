"""The GIL, signals, fork, and workers in other processes."""

import ctypes
import json
import os
import signal
import sqlite3
import time
from contextlib import closing
from datetime import timedelta

import pytest

from braidstream import Consumer

SECOND = timedelta(seconds=1)
READER = """
    from datetime import timedelta
    from braidstream import Consumer
    with Consumer("project", "instance", "orders", lease=timedelta(seconds=2)) as consumer:
        print("open")
        for batch in consumer:
            print(*(change.row_key.decode() for change in batch))
"""
ASYNC_READER = """
    import asyncio
    from braidstream import Consumer
    async def main():
        async with Consumer("project", "instance", "orders") as consumer:
            print("open")
            async for batch in consumer:
                pass
    asyncio.run(main())
"""


def test_a_handler_that_holds_the_gil_for_three_leases_keeps_its_own(orders, caplog):
    orders.write("a", {"f:q": "v"})
    with orders.consumer(end_time=None, lease=2 * SECOND) as consumer:
        batch = next(iter(consumer))
        before = consumer.status()
        # A call through PyDLL keeps the GIL.
        ctypes.PyDLL(None).sleep(6)
        assert not batch.lease_lapsed
        assert consumer.status().workers == before.workers
    assert "lapsed" not in caplog.text


def test_a_batch_is_not_given_out_after_its_lease_has_lapsed(orders, start):
    paused = start("""
        import os, signal, time
        from datetime import timedelta
        from braidstream import Consumer
        with Consumer("project", "instance", "orders", lease=timedelta(seconds=1)) as consumer:
            print("open")
            old = next(iter(consumer))
            os.kill(os.getpid(), signal.SIGSTOP)
            new = next(iter(consumer))
            print(old.lease_lapsed, new.lease_lapsed, [change.row_key for change in new])
    """)
    assert paused.stdout.readline() == "open\n"
    orders.write("a", {"f:q": "v"})
    os.waitpid(paused.pid, os.WUNTRACED)
    time.sleep(1.2)
    paused.send_signal(signal.SIGCONT)
    assert paused.stdout.readline() == "True False [b'a']\n"


def test_a_killed_handler_loses_nothing(orders, start):
    killed = start(READER + "            __import__('time').sleep(600)")
    assert killed.stdout.readline() == "open\n"
    orders.write("a", {"f:q": "v"})
    assert killed.stdout.readline() == "a\n"
    # Long enough for a checkpoint.
    time.sleep(1.5)
    killed.kill()
    with orders.consumer(store="sqlite:braidstream.db") as consumer:
        assert [change.row_key for batch in consumer for change in batch] == [b"a"]


@pytest.mark.parametrize("program", [READER, ASYNC_READER], ids=["for", "async for"])
def test_ctrl_c_ends_an_idle_loop_and_releases_its_partitions(
    orders, start, program, tmp_path_factory, monkeypatch
):
    # On a busy machine, Ctrl-C may rightly give up on the store.
    for _ in range(20):
        monkeypatch.chdir(tmp_path_factory.mktemp("attempt"))
        reader = start(program)
        assert reader.stdout.readline() == "open\n"
        reader.send_signal(signal.SIGINT)
        _, log = reader.communicate()
        assert log.endswith("KeyboardInterrupt\n")
        if "not waiting for the store" not in log:
            break
    else:
        pytest.fail("it never waited for the store")
    with Consumer("project", "instance", "orders") as consumer:
        assert len(consumer.status().workers) == 1


@pytest.mark.parametrize("program", [READER, ASYNC_READER], ids=["for", "async for"])
def test_ctrl_c_does_not_wait_for_a_store_that_hangs(orders, start, program):
    reader = start(program)
    assert reader.stdout.readline() == "open\n"
    with closing(sqlite3.connect("braidstream.db")) as store:
        store.execute("BEGIN EXCLUSIVE")
        reader.send_signal(signal.SIGINT)
        _, log = reader.communicate()
    assert reader.returncode == -signal.SIGINT
    assert "not waiting for the store" in log
    assert log.endswith("KeyboardInterrupt\n")


def test_ctrl_c_ends_the_wait_for_a_server_that_is_down(orders, start):
    with orders.refuse("unavailable"):
        reader = start(READER)
        assert "unavailable" in reader.stderr.readline()
        reader.send_signal(signal.SIGINT)
        assert reader.wait() == -signal.SIGINT


def test_a_forked_child_is_refused_and_harms_nothing(orders, start):
    parent = start("""
        import os, sys
        import braidstream
        def another():
            with braidstream.Consumer("project", "instance", "orders"):
                pass
        with braidstream.Consumer("project", "instance", "orders") as consumer:
            print("open")
            batches = iter(consumer)
            batch = next(batches)
            if os.fork() == 0:
                for use in [batch.ack, batches.__next__, consumer.status, another]:
                    try:
                        use()
                    except braidstream.UsageError as error:
                        print("fork" in str(error), end=" ")
                print([change.row_key for change in batch])
                sys.exit(7)
            print(os.waitstatus_to_exitcode(os.wait()[1]))
            print([change.row_key for change in next(batches)])
    """)
    assert parent.stdout.readline() == "open\n"
    orders.write("a", {"f:q": "v"})
    assert parent.stdout.readline() == "True True True True [b'a']\n"
    assert parent.stdout.readline() == "7\n"
    orders.write("b", {"f:q": "v"})
    assert parent.stdout.readline() == "[b'b']\n"
    assert parent.wait() == 0


@pytest.mark.parametrize(("before", "opens"), [("", True), ("with unopened: pass", False)])
def test_a_child_can_open_one_only_if_its_parent_never_did(orders, start, before, opens):
    parent = start(f"""
        import os
        from braidstream import Consumer
        unopened = Consumer("project", "instance", "orders", store="memory")
        {before}
        if os.fork() == 0:
            with Consumer("project", "instance", "orders") as consumer:
                print(len(consumer.status().workers))
        else:
            os.wait()
    """)
    output, log = parent.communicate()
    assert (output == "1\n", "UsageError: this process was forked" in log) == (opens, not opens)


def test_python_and_the_program_share_a_name(orders, start, until):
    orders.split("m")
    names = ["--project", "project", "--instance", "instance", "--table", "orders"]
    rust = start([os.environ["BRAIDSTREAM_TEST_PROGRAM"], "tail", *names, "--family", "f"])
    while "joined" not in (line := rust.stderr.readline()):
        assert line

    with Consumer(*names[1::2], destination="stdout", families="f") as consumer:
        until(lambda: len({it.owner for it in consumer.status().partitions} - {None}) == 2)
        orders.write("a", {"f:q": "v"})
        orders.write("z", {"f:q": "v"})
        [ours] = next(iter(consumer))
        theirs = json.loads(rust.stdout.readline())
        assert {ours.row_key.decode(), theirs["row_key"]} == {"a", "z"}
    # The batch that Python left goes to the other worker.
    assert json.loads(rust.stdout.readline())["row_key"] == ours.row_key.decode()
