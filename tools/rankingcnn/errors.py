"""Failures that end in a message, not a traceback."""

from agefaces.errors import InputError, RunError

__all__ = ["InputError", "RunError"]
