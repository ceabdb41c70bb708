"""Writes checkpoints atomically, and reads them without running any code in them."""

import io
import pickle
from pathlib import Path
from typing import Any

import torch

from ngnn.errors import UserError
from ngnn.files import atomic, is_sound_zip
from ngnn.runs.receipts import Receipt

FORMAT_VERSION = 1
RESUME_FILE = "resume.pt"


def save(state: dict[str, Any], path: Path) -> None:
    # Serialise in memory first, because torch reports a full disk as an obscure RuntimeError.
    buffer = io.BytesIO()
    kind = "resume" if path.name == RESUME_FILE else "weights"
    torch.save({"kind": kind, "format_version": FORMAT_VERSION, **state}, buffer)
    with atomic(path) as scratch:
        scratch.write_bytes(buffer.getbuffer())


def load(path: Path) -> dict[str, Any]:
    if not is_sound_zip(path):
        raise _damaged_error(path)
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise UserError(
            f"The checkpoint {path} holds more than tensors and plain values, so it is not loaded. "
            "Delete it, and repeat the command that trained that fold."
        ) from error
    except RuntimeError as error:
        raise _damaged_error(path) from error
    if not isinstance(state, dict) or state.get("format_version") != FORMAT_VERSION:
        raise UserError(
            f"{path} is not a checkpoint of format {FORMAT_VERSION}. "
            "Load it with the version of ngnn that wrote it."
        )
    return state


def load_finished(path: Path) -> dict[str, Any]:
    """Load a finished fold's checkpoint, and check it against the fold's receipt."""
    if (receipt := Receipt.read(path.parent)) and not receipt.matches(path):
        raise _damaged_error(path)
    return load(path)


def _damaged_error(path: Path) -> UserError:
    return UserError(
        f"The checkpoint {path} is missing, damaged or changed. Restore it from a copy, or repeat "
        "the command that trained that fold, which restores only the missing files."
    )
