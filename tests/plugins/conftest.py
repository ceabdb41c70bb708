from pathlib import Path

import pytest

from tests.training import toy

FOLDER = Path(__file__).parent / "mine"


@pytest.fixture
def mine(ngnn, monkeypatch, tmp_path):
    """Run the command with the parts in `mine`, on a small data set."""
    monkeypatch.syspath_prepend(FOLDER)
    data = toy.write_graphs(tmp_path / "toy.g6")

    def train(*changes, folder="runs/one"):
        briefly = "train.epochs=1", "split.only=0"
        return ngnn("--config-dir", FOLDER, *toy.command(data, folder, *briefly, *changes))

    return train
