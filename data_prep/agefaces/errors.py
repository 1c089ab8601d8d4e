"""The error that a user can mend."""


class InputError(Exception):
    """Bad input or usage. The message names the cause and needs no traceback."""
