"""Runs every Python example of the README and the manual.

One that starts with a file's name in a comment is saved as that file, for the others to import.
"""

import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", ROOT / "docs/python.md"]
EXAMPLES = [
    example
    for page in PAGES
    for example in re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
]
TESTS = [example for example in EXAMPLES if "def test_" in example]
PROGRAMS = [example for example in EXAMPLES if example not in TESTS]


@pytest.fixture(autouse=True)
def _files():
    for example in EXAMPLES:
        if named := re.match(r"# (\w+\.py)\n", example):
            Path(named[1]).write_text(example)


def test_the_readme_shows_the_manuals_first_example():
    assert EXAMPLES[0] == EXAMPLES[1]
    assert TESTS


@pytest.mark.parametrize("example", dict.fromkeys(PROGRAMS), ids=range(len(set(PROGRAMS))))
def test_a_program_prints_a_change_and_stops_at_ctrl_c(orders, start, example):
    program = start(example)
    while "anew" not in (line := program.stderr.readline()):
        assert line, "it has ended"
    orders.write("order-1", {"items:pears": "3", "order:customer": "Ada", "order:total": "4.50"})
    assert program.stdout.readline(), program.communicate()[1]
    # Let the handler finish, since some libraries turn an interruption into an error of their own.
    with pytest.raises(subprocess.TimeoutExpired):
        program.wait(1)
    program.send_signal(signal.SIGINT)
    assert program.communicate()[1].endswith("KeyboardInterrupt\n")


def test_the_first_example_keeps_no_acknowledged_change_in_a_buffer(orders, start, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    killed = EXAMPLES[0] + "        import os; os._exit(0)\n"
    program = start([sys.executable, "-c", killed])
    while "anew" not in (line := program.stderr.readline()):
        assert line, "it has ended"
    orders.write("order-1", {"f:q": "v"})
    assert program.communicate()[0] == "b'order-1' [b'v']\n"


def test_the_tests_pass(start):
    files = [Path(f"test_{number}.py") for number in range(len(TESTS))]
    for file, example in zip(files, TESTS, strict=True):
        file.write_text(example)
    tests = start([sys.executable, "-m", "pytest", "-q", *files])
    assert f"{len(TESTS)} passed in" in (output := tests.communicate()[0]), output
