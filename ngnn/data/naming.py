"""Names a graph in a message, so that the user can find it in their files."""

from ngnn.data.dataset import Dataset
from ngnn.settings.data import DatasetSettings

COUNTED_FROM_1 = ("tu", "graph6")


def graph_name(settings: DatasetSettings, dataset: Dataset | None, graph: int) -> str:
    if dataset and dataset.table and dataset.level == "graph":
        return f"The molecule in {dataset.table.place(graph)},"
    if dataset and dataset.graph_names is not None:
        return f"Graph {dataset.graph_names[graph]!r}"
    if settings.reader in COUNTED_FROM_1:
        return f"Graph {graph + 1}"
    return f"Graph {graph} (counting from 0)"
