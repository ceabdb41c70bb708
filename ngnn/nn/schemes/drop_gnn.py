"""DropGNN, from Papp et al., "DropGNN: Random Dropouts Increase the Expressiveness of Graph Neural
Networks"."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from ngnn.nn.encoder import Inputs
from ngnn.nn.gnn import BaseGNN
from ngnn.nn.schemes.base import Output, Side
from ngnn.nn.schemes.siamese import Siamese
from ngnn.nn.steps import Steps
from ngnn.ops.bag import Outline


class LayerHeads(nn.Module):
    """The sum of one prediction from each layer, each with dropout."""

    def __init__(self, widths: list[int], num_outputs: int, dropout: float) -> None:
        super().__init__()
        self.widths = widths
        steps = ["linear", f"dropout:{dropout}"]
        self.heads = nn.ModuleList(Steps(steps, width, num_outputs) for width in widths)

    def forward(self, h: Tensor) -> Tensor:
        layers = zip(self.heads, h.split(self.widths, dim=1), strict=True)
        return torch.stack([head(layer) for head, layer in layers]).sum(0)


class DropGNN(Siamese):
    """Every layer predicts, from the bag's mean and from each subgraph."""

    title = "DropGNN"
    nests = False
    ignores = frozenset({"jump", "sets", "triple_type"})

    def __init__(
        self,
        inputs: Inputs,
        gnn: BaseGNN,
        num_outputs: int,
        head_dropout: float = 0.5,
        side_weight: float = 0.25,
    ) -> None:
        super().__init__(inputs, replace(gnn, jump="all", sets=()), "sum", "mean")
        self.side_weight = side_weight
        self.head = LayerHeads(self.stack.widths, num_outputs, head_dropout)
        self.side_head = None
        if side_weight:
            self.side_head = LayerHeads(self.stack.widths, num_outputs, head_dropout)

    def predict(self, subgraphs: Tensor, bag: Outline) -> Output:
        output = super().predict(subgraphs, bag)
        if not (self.side_head and self.training):
            return output
        side = Side(self.side_weight, self.side_head(subgraphs), bag.by_graph.index)
        return output._replace(side=side)
