import networkx as nx
import pytest


@pytest.fixture
def graph6(tmp_path):
    """Write networkx graphs to a file, and give the overrides that choose it."""

    def write(*graphs):
        path = tmp_path / "graphs.g6"
        path.write_bytes(b"".join(nx.to_graph6_bytes(graph, header=False) for graph in graphs))
        return "dataset=graph6", f"dataset.path={path}"

    return write
