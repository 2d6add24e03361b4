"""The error for anything that the user can put right."""


class BingpedError(ValueError):
    """Bad input, a bad option or a missing optional package. The message names the cause."""
