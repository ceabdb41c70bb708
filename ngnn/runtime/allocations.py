"""A worker's share of the machine. A process that holds one starts no workers of its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from ngnn.settings.root import Config


@dataclass(frozen=True)
class Allocation:
    """What is None was left to the launcher."""

    threads: int | None = None
    memory_gb: float | None = None
    """For one step."""
    gpu: str | None = None
    """As `CUDA_VISIBLE_DEVICES` names it."""


held: ContextVar[Allocation | None] = ContextVar("share", default=None)


@contextmanager
def holding(share: Allocation) -> Iterator[None]:
    token = held.set(share)
    try:
        yield
    finally:
        held.reset(token)


def within(config: Config) -> Config:
    """The config with this process's budget of memory."""
    if not ((share := held.get()) and share.memory_gb):
        return config
    engine = config.engine.model_copy(update={"memory_gb": share.memory_gb})
    return config.model_copy(update={"engine": engine})
