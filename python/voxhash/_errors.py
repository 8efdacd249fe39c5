"""The failures for which Python has no exception of its own."""


class FullError(RuntimeError):
    """A batch or frame did not fit a fixed capacity or a budget, and changed nothing."""


class NoDeviceError(RuntimeError):
    """The GPU that was asked for is absent, or cannot run this build."""

    diagnosis: str | None = None
    """From `check_health`: one word for programs to read, such as "old_driver"."""


class FormatError(ValueError):
    """A file is cut, damaged, of another kind or of a later version."""
