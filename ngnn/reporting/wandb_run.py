"""Starts a run on Weights & Biases, with timeouts so that it cannot hold up a job for long."""

import os
from pathlib import Path
from typing import Any

from ngnn.settings.training import WandbSettings

TIMEOUT_SECONDS = 30


def start(settings: WandbSettings, folder: Path, group: str | None = None, **about: Any) -> Any:
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    return wandb.init(
        mode=settings.mode,
        project=settings.project,
        entity=settings.entity,
        group=settings.group or group,
        tags=settings.tags,
        dir=folder,
        reinit="create_new",
        settings=wandb.Settings(
            init_timeout=TIMEOUT_SECONDS,
            login_timeout=TIMEOUT_SECONDS,
            finish_timeout=10 * TIMEOUT_SECONDS,
            quiet=True,
        ),
        **about,
    )
