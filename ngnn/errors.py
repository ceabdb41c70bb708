"""The one exception that reaches users as a message, and those that are no errors at all."""


class UserError(ValueError):
    """Bad settings or input. The message names the place, the cause and what would work."""


def raise_interruption_in(error: BaseException | None) -> None:
    """For code that catches any `Exception`: what a signal raised is not a failure.

    Inside a Numba kernel it comes out as a `SystemError`, wrapped once for each returned array.
    """
    while isinstance(error, SystemError):
        error = error.__cause__
    if isinstance(error, KeyboardInterrupt | SystemExit):
        raise error from None
