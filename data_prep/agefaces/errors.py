"""Failures that end in a message, not a traceback."""


class InputError(Exception):
    """Bad input or usage. The message names the cause."""


class RunError(Exception):
    """The input was fine, but the work failed."""
