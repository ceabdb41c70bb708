"""Reads data sets and new graphs, and splits them into folds."""

from ngnn.data.dataset import Dataset, NewGraphs, Split, Target
from ngnn.data.graphs import Graphs
from ngnn.data.loading import load, load_new

__all__ = ["Dataset", "Graphs", "NewGraphs", "Split", "Target", "load", "load_new"]
