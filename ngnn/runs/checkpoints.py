"""Checkpoint files: written whole or not at all, and read without running anything in them."""

import io
import pickle
from pathlib import Path
from typing import Any

import torch

from ngnn.errors import UserError
from ngnn.files import atomic

FORMAT_VERSION = 1
RESUME_FILE = "resume.pt"


def save(state: dict[str, Any], path: Path) -> None:
    # Through memory, because torch reports a full disk as an obscure RuntimeError.
    buffer = io.BytesIO()
    kind = "resume" if path.name == RESUME_FILE else "weights"
    torch.save({"kind": kind, "format_version": FORMAT_VERSION, **state}, buffer)
    with atomic(path) as scratch:
        scratch.write_bytes(buffer.getbuffer())


def load(path: Path) -> dict[str, Any]:
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, EOFError, RuntimeError, pickle.UnpicklingError) as error:
        raise UserError(
            f"The checkpoint {path} is missing, damaged, or holds more than tensors and plain "
            "values. Restore it from a copy, or train again after deleting "
            + ("it." if path.name == RESUME_FILE else "the run's folder.")
        ) from error
    if not isinstance(state, dict) or state.get("format_version") != FORMAT_VERSION:
        raise UserError(
            f"{path} is not a checkpoint of format {FORMAT_VERSION}. "
            "Load it with the version of ngnn that wrote it."
        )
    return state
