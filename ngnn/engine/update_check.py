"""Tries a named optimiser and scheduler on a tiny model, so that mistakes show before any work."""

import io
import pickle

import torch
from torch import Tensor, nn

from ngnn.engine.optimizers import build_optimizer, plain
from ngnn.engine.schedules import Schedule
from ngnn.errors import UserError
from ngnn.settings.root import Config


def check_updates(config: Config) -> None:
    """Raise `UserError` unless the optimiser and the scheduler can take a step and be stored."""
    sections = {"optimizer": config.optimizer, "schedule": config.schedule}
    named = " with ".join(f"{k}._target_={v.target}" for k, v in sections.items() if v.target)
    try:
        with torch.random.fork_rng([]), torch.enable_grad():
            states = _states_after_a_step(config)
    except UserError:
        raise
    except Exception as error:  # the class may be the user's, and raise anything
        raise UserError(f"{named} cannot be used: {type(error).__name__}: {error}") from None
    try:
        torch.save(states, buffer := io.BytesIO())
        torch.load(io.BytesIO(buffer.getvalue()), weights_only=True)
    except (pickle.PickleError, AttributeError, TypeError):
        raise UserError(
            f"{named} cannot be resumed, because its state holds more than tensors and plain "
            "values. Leave the other objects out of its `state_dict`."
        ) from None


def _states_after_a_step(config: Config) -> list[object]:
    model = nn.Linear(2, 2)
    optimizer = build_optimizer(model, config.optimizer, config.train.lr)
    rising = (config.schedule.model_extra or {}).get("mode") == "max"  # the data set decides later
    schedule = Schedule(optimizer, config.schedule, config.train.epochs, rising, updates=None)

    def gradients() -> Tensor:
        optimizer.zero_grad()
        (loss := model(torch.ones(2)).square().sum()).backward()
        return loss.detach()

    optimizer.update(gradients, gradients())
    schedule.after_update()
    schedule.step(1.0)
    return [plain(optimizer.inner.state_dict()["state"]), optimizer.groups(), schedule.state_dict()]
