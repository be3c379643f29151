"""pytest loads this wherever the package is installed."""

from collections.abc import Iterator

import pytest

from .testing import Emulator


@pytest.fixture
def braidstream_emulator(monkeypatch: pytest.MonkeyPatch) -> Iterator[Emulator]:
    """A new emulator, which every `Consumer` without an endpoint of its own reads from."""
    with Emulator() as emulator:
        monkeypatch.setenv("BIGTABLE_EMULATOR_HOST", emulator.address)
        yield emulator
