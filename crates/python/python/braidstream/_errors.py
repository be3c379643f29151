"""The exceptions, by what the caller can do about them."""


class Error(Exception):
    """A failure that retrying has not mended. No stored position is ahead of the handler."""

    __module__ = "braidstream"


class ConfigError(Error, ValueError):
    """A setting is wrong, or does not fit the table or the stored consumer. Correct it."""

    __module__ = "braidstream"


class AccessError(Error):
    """Bigtable refuses the credentials, or there are none. Log in, or grant the role."""

    __module__ = "braidstream"


class DataError(Error):
    """A row does not fit the typed columns, or is too large. Mend it, or allow for it."""

    __module__ = "braidstream"


class UnavailableError(Error):
    """The store or the server failed for now. Open a new consumer after a pause."""

    __module__ = "braidstream"


class PositionLostError(Error):
    """The position is past retention, or gone from the store. Rewind or restore it."""

    __module__ = "braidstream"


class UsageError(Error, RuntimeError):
    """The program has a bug, such as using a consumer outside `with` or after `fork`."""

    __module__ = "braidstream"
