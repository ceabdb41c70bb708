import networkx as nx
import pytest
from omegaconf import OmegaConf

from ngnn import data
from ngnn.data.benchmarks import download
from ngnn.settings.data import DatasetSettings


@pytest.fixture
def load(tmp_path, pytestconfig):
    """Load a `dataset` option, by default from the test's own folder."""

    def load(option, data_dir=tmp_path, **overrides):
        shipped = OmegaConf.load(pytestconfig.rootpath / "conf/dataset" / f"{option}.yaml")
        settings = DatasetSettings(
            **OmegaConf.to_container(shipped.get("dataset", shipped)) | overrides
        )
        return data.load(settings, data_dir, tmp_path / "cache")

    return load


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """A test that lacks a file fails, instead of asking its publisher."""
    fetch = download._download

    def guarded(url, path):
        assert url.startswith("http://127.0.0.1:"), f"a test tried to download {url}"
        fetch(url, path)

    monkeypatch.setattr(download, "_download", guarded)


@pytest.fixture
def as_networkx():
    def convert(graphs):
        converted = []
        for number in range(len(graphs)):
            one = graphs.take([number])
            graph = nx.empty_graph(int(one.num_nodes[0]))
            graph.add_edges_from(one.edge_index.T.tolist())
            converted.append(graph)
        return converted

    return convert
