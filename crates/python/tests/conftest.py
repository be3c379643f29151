import subprocess
import sys
import textwrap
import time

import pytest


@pytest.fixture(autouse=True)
def _isolated(braidstream_emulator, tmp_path, monkeypatch):
    """No test can reach Google, or leave a store behind."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def orders(braidstream_emulator):
    return braidstream_emulator.table("orders")


@pytest.fixture
def start():
    """Starts a command, or a Python program from its text, and kills it after the test."""
    processes = []

    def start(command):
        if isinstance(command, str):
            command = [sys.executable, "-u", "-c", textwrap.dedent(command)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        processes.append(subprocess.Popen(command, text=True, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


@pytest.fixture
def until():
    """Waits for a condition. The test's timeout ends a wait that is in vain."""

    def until(condition):
        while not (outcome := condition()):
            time.sleep(0.02)
        return outcome

    return until
