"""The one exception that reaches users as a message instead of a traceback."""


class UserError(ValueError):
    """Bad settings or input. The message names the place, the cause and what would work."""
