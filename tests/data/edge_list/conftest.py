"""Reading an edge list from text, and following the advice in an error."""

import re

import pytest

from ngnn import data
from ngnn.errors import UserError
from ngnn.launch.checks import compose


@pytest.fixture
def read(tmp_path):
    """Writes the files, and loads them with these overrides. Gives the data set."""

    def read(text, *overrides, name="edges.csv", nodes=None, level="link"):
        given = ["dataset=edges", f"dataset.level={level}", f"dataset.path={tmp_path / name}"]
        if text is not None:
            (tmp_path / name).write_text(text, encoding="utf-8")
        if nodes is not None:
            (tmp_path / "nodes.csv").write_text(nodes, encoding="utf-8")
            given.append(f"dataset.nodes={tmp_path / 'nodes.csv'}")
        return data.load(compose([*given, *overrides]).dataset, tmp_path, tmp_path / "cache")

    return read


@pytest.fixture
def advice(read):
    """Gives the overrides that the error for these files offers, as they would be typed."""

    def advice(*arguments, **files):
        with pytest.raises(UserError) as stop:
            read(*arguments, **files)
        return re.findall(r"dataset\.\w+=(?:\[.*?\]|\w+)", str(stop.value))

    return advice
