"""Values that cross to and from the native half as whole numbers, which lose nothing to floats."""

from datetime import date, datetime, timedelta, timezone
from decimal import Decimal

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


def to_micros(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)


def from_micros(micros: int) -> datetime:
    return _EPOCH + timedelta(microseconds=micros)


def naive_from_micros(micros: int) -> datetime:
    return from_micros(micros).replace(tzinfo=None)


def from_days(days: int) -> date:
    return _EPOCH.date() + timedelta(days)


def decimal(digits: int, scale: int) -> Decimal:
    # Arithmetic would round to the context's precision.
    return Decimal(f"{digits}E-{scale}")
