"""The errors that gemmlab raises. Each message gives the cause and a way out."""

from typing import Any


class GemmlabError(Exception):
    """Base of every error that gemmlab raises on purpose."""


class ConfigError(GemmlabError, ValueError):
    """The problem or the configuration was refused before anything was launched."""

    #: The nearest `Config` that would be accepted, where one is known.
    suggestion: Any = None


class CompileError(GemmlabError):
    """The driver's compiler rejected a kernel. The message holds its log."""


class DeviceError(GemmlabError):
    """There is no such device, or its driver crashed or timed out."""


class TimedOutError(DeviceError):
    """A run outlasted its time limit."""


class CancelledError(DeviceError):
    """The caller stopped a run."""
