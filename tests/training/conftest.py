import pytest

from tests.training import toy


@pytest.fixture(scope="session")
def graphs(tmp_path_factory):
    return toy.write_graphs(tmp_path_factory.mktemp("toy") / "toy.g6")
