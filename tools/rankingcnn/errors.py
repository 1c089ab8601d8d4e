"""Failures that end in a message, not a traceback."""

from agefaces.errors import InputError

__all__ = ["InputError", "RunError"]


class RunError(Exception):
    """The input was fine, but the work failed."""
