"""DGCNN's sort pooling, as the readout of any base GNN."""

from collections.abc import Iterator
from typing import Any

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from ngnn.bags import Ego, Reads, Tie
from ngnn.batch.memory import Footprint
from ngnn.nn.declarations import counted_footprint, declared_reads
from ngnn.nn.dgcnn import MIN_K, MeanGCN, SortedReadout
from ngnn.nn.encoder import Inputs
from ngnn.nn.gnn import BaseGNN
from ngnn.nn.schemes.base import SET_KEYS, Head, SubgraphPool, make_head
from ngnn.nn.schemes.combination import Combination
from ngnn.nn.schemes.siamese import Siamese
from ngnn.ops.bag import Bag, Batch
from ngnn.settings.parts import Part


class SortPool(Siamese):
    """Sort pooling (`aggregation=sort_pool`): the readout of DGCNN, on top of any base GNN.

    It comes from Zhang et al., "An End-to-End Deep Learning Architecture for Graph Classification"
    (2018; [paper](https://www.cse.wustl.edu/~muhan/papers/AAAI_2018_DGCNN.pdf)). It sorts a graph's
    pooled subgraphs, or its nodes with `policy=none`, by their last channel. It then runs a 1D
    convolution along the top k.

        h[s] = pool_v GNN(x[s,·])[v]
        y = Head(Conv1d(the first k of the sorted h[s]))

    Args:
        inputs: The description of the input features and labels.
        gnn: The description of the base GNN.
        num_outputs: The width of the prediction.
        **settings: The `aggregation` keys `k`, `last_width`, `subgraph_pool` and `head`.

    Shapes:
        output.prediction: `[graphs, num_outputs]`
    """

    title = "Sort pooling"
    pads = True
    nests = False
    layouts = ("compact", "aligned")
    ignores = SET_KEYS
    usual_policy = Ego

    class Settings(Part.Settings):
        k: int | None = Field(None, ge=MIN_K)
        """The number of sorted rows to keep. The default is the 60th percentile of graph size."""
        last_width: PositiveInt = 1
        """The width of the last layer. Its last channel is the sort key."""
        subgraph_pool: SubgraphPool = "mean"
        head: Head = ["linear:128", "relu", "dropout:0.5"]

    def __init__(self, inputs: Inputs, gnn: BaseGNN, num_outputs: int, **settings: Any) -> None:
        last_width = None if gnn.has_one_width else self.Settings(**settings).last_width
        super().__init__(inputs, gnn.but(last_width=last_width), **settings)
        self.sorts_nodes = inputs.plain
        # Dropout ends sharing part-way, but shared and unshared states cannot be concatenated.
        if inputs.plain and gnn.dropout:
            self.reads = Reads(tie=Tie.COPY)
        k = self.settings.k or max(inputs.summary.usual_nodes, MIN_K)
        self.readout = SortedReadout(self.width, k)
        self.head = make_head(self.settings.head, self.readout.out_channels, num_outputs)
        for linear in (each for each in self.head.modules() if isinstance(each, nn.Linear)):
            nn.init.xavier_uniform_(linear.weight)
            if linear.bias is not None:
                nn.init.zeros_(linear.bias)

    def encode(self, bag: Bag) -> Tensor:
        if not self.sorts_nodes:
            return super().encode(bag)
        states = self.states(bag)
        parts = [r.members.source.spread(x) if r.members.source else x for x, r in states]
        rows = states[-1].rows
        h = self.readout(torch.cat(parts, dim=1), rows.members.target)
        return rows.subgraph_class.spread(h) if rows.subgraph_class else h

    def combine(self, subgraphs: Tensor, batch: Batch) -> Tensor:
        return subgraphs if self.sorts_nodes else self.readout(subgraphs, batch.by_graph)

    def footprint(self) -> Footprint:
        parts = [self.encoder, self.stack, *[self.readout] * self.sorts_nodes]
        return counted_footprint(parts, self.depth, declared_reads(self))

    @classmethod
    def method(cls, given: Combination) -> str:
        return cls.title_with(given) if given.policy.plain else f"Nested {super().method(given)}"

    @classmethod
    def title_with(cls, given: Combination) -> str:
        base = given.titles["gnn"]
        return "DGCNN" if base == MeanGCN.title else f"{base} with sort pooling"

    @classmethod
    def refusals(cls, given: Combination) -> Iterator[str]:
        yield from super().refusals(given)
        if given.level == "node":
            yield f"{given.options['aggregation']} cannot predict nodes; use aggregation=nested."
