"""The threads, memory and GPU given to a worker. A process that holds some starts no workers."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from ngnn.settings.root import Config


@dataclass(frozen=True)
class Allocation:
    """Holds one worker's resources. A field is None if Hydra's launcher decides it."""

    threads: int | None = None
    memory_gb: float | None = None
    """The memory budget for one step."""
    gpu: str | None = None
    """The GPU's name in `CUDA_VISIBLE_DEVICES`."""


held: ContextVar[Allocation | None] = ContextVar("allocation", default=None)


@contextmanager
def holding(allocation: Allocation) -> Iterator[None]:
    token = held.set(allocation)
    try:
        yield
    finally:
        held.reset(token)


def within(config: Config) -> Config:
    """Return the config with this worker's memory budget as `engine.memory_gb`."""
    if not ((allocation := held.get()) and allocation.memory_gb):
        return config
    engine = config.engine.model_copy(update={"memory_gb": allocation.memory_gb})
    return config.model_copy(update={"engine": engine})
