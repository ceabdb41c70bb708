"""Pauses Python's garbage collector while large files are read."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collection_paused() -> Iterator[None]:
    """Pause the collector within a block, or within a function that this decorates.

    A reader makes millions of rows that stay alive. The collector would go through all of them
    again and again, which takes longer than the reading.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
