import pytest
import torch

from ngnn.errors import UserError
from ngnn.runs import checkpoints


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_code_in_a_checkpoint_is_not_run(tmp_path):
    torch.save({"format_version": 1, "model": Payload(tmp_path / "ran")}, tmp_path / "a.pt")
    with pytest.raises(UserError, match="more than tensors"):
        checkpoints.load(tmp_path / "a.pt")
    assert not (tmp_path / "ran").exists()


def test_another_format_is_refused(tmp_path):
    torch.save({"format_version": 2}, tmp_path / "a.pt")
    with pytest.raises(UserError, match="format 1"):
        checkpoints.load(tmp_path / "a.pt")


@pytest.mark.parametrize("length", [0, 3, 500])
def test_a_truncated_checkpoint_is_named(tmp_path, length):
    path = tmp_path / "a.pt"
    checkpoints.save({"model": torch.ones(100)}, path)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(UserError, match=r"a\.pt is missing, damaged"):
        checkpoints.load(path)
