"""The exceptions that users see as plain messages, and a guard for interruptions."""


class UserError(ValueError):
    """Reports bad settings or input. The message says where, why, and what to do."""


class UnusedSettingError(UserError):
    """Reports an override that would have no effect on the run."""


def raise_interruption_in(error: BaseException | None) -> None:
    """Re-raise a `KeyboardInterrupt` or `SystemExit` that is wrapped in `error`.

    Call this wherever every `Exception` is caught. If a signal arrives during a Numba kernel, the
    exception from its handler comes out wrapped in one `SystemError` for each returned array.
    """
    while isinstance(error, SystemError):
        error = error.__cause__
    if isinstance(error, KeyboardInterrupt | SystemExit):
        raise error from None
