"""Checks of `Consumer`'s keywords, with messages that name the keyword."""

import os
import re
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import TypeAlias, TypeVar

from ._errors import ConfigError
from ._values import to_micros

T = TypeVar("T")
Qualifier: TypeAlias = str | bytes | tuple[str, str | bytes]


def required(keyword: str, value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        # The value may be a URL with a password.
        raise TypeError(f"{keyword} must be {kind.__name__}, not {type(value).__name__}")
    return value


def optional(keyword: str, value: object, kind: type[T]) -> T | None:
    return None if value is None else required(keyword, value, kind)


def moment(keyword: str, value: datetime | None) -> int | None:
    if value is None:
        return None
    if required(keyword, value, datetime).utcoffset() is None:
        raise ConfigError(
            f"{keyword} has no time zone, and a wrong guess would skip changes; give it "
            "tzinfo=timezone.utc, or call astimezone() on a local time"
        )
    return to_micros(value)


def span(keyword: str, value: timedelta | None) -> timedelta | None:
    if value is not None and required(keyword, value, timedelta) < timedelta(0):
        raise ConfigError(f"{keyword} must not be negative")
    return value


def count(keyword: str, value: int | None) -> int | None:
    if value is not None and not 1 <= required(keyword, value, int) <= 1 << 30:
        raise ConfigError(f"{keyword} must be from 1 to 2**30, not {value}")
    return value


def store(value: str | os.PathLike[str]) -> str:
    if isinstance(value, os.PathLike):
        return f"sqlite:{os.fspath(value)}"
    return required("store", value, str)


def several(keyword: str, values: object) -> list[object]:
    """Takes one string as a list of one, and not of its letters."""
    if isinstance(values, str | bytes):
        return [values]
    if not isinstance(values, Iterable):
        raise TypeError(f"{keyword} must be a list, not {type(values).__name__}")
    return list(values)


def columns(values: str | Iterable[str] | os.PathLike[str] | None) -> list[str] | bytes | None:
    """The mappings, or the bytes of their file."""
    if values is None:
        return None
    if isinstance(values, os.PathLike):
        return Path(values).read_bytes()
    if isinstance(values, Mapping):
        raise TypeError('columns must be a list like ["cf:age=age int"], not a mapping')
    return [required("each of columns", value, str) for value in several("columns", values)]


def families(keyword: str, values: str | Iterable[str]) -> list[str]:
    return [_family(keyword, value) for value in several(keyword, values)]


def qualifiers(keyword: str, values: str | bytes | Iterable[Qualifier]) -> list[str]:
    """Spells each as the library reads it."""
    return [_qualifier(keyword, value) for value in several(keyword, values)]


def _family(keyword: str, value: object) -> str:
    """A name that Bigtable would refuse matches nothing, so a filter would drop every change."""
    name = required(f"each of {keyword}", value, str)
    if not re.fullmatch(r"[-_.a-zA-Z0-9]+", name):
        raise ConfigError(f'{keyword} has {name!r}, which is no family; list them like ["a", "b"]')
    return name


def _qualifier(keyword: str, value: object) -> str:
    match value:
        case str() if "," in value:
            raise ConfigError(
                f'{keyword} has {value!r}; list them like ["a", "b"], or give a qualifier with a '
                "comma as bytes"
            )
        case str():
            return value
        case bytes():
            return f"*:{_escaped(value)}"
        case (family, str() | bytes() as qualifier):
            exact = qualifier.encode() if isinstance(qualifier, str) else qualifier
            return f"{_family(keyword, family)}:{_escaped(exact)}"
    raise TypeError(f"each of {keyword} must be a str, bytes or (family, qualifier), not {value!r}")


def _escaped(qualifier: bytes) -> str:
    return "".join(f"\\x{byte:02x}" for byte in qualifier)
