"""The error that a user can mend."""


class InputError(ValueError):
    """A file, table or setting cannot be used. The message gives the value and the remedy."""
