"""DropGNN."""

from typing import Any

import torch
from torch import Tensor, nn

from ngnn.bags import NodeDropped
from ngnn.nn.encoder import Inputs
from ngnn.nn.gnn import BaseGNN
from ngnn.nn.schemes.base import SET_KEYS, Output, SubgraphPredictions
from ngnn.nn.schemes.siamese import Siamese
from ngnn.nn.steps import Steps
from ngnn.ops.bag import Batch
from ngnn.settings.parts import Probability


class LayerHeads(nn.Module):
    """The sum of one prediction from each layer, each with dropout."""

    def __init__(self, widths: list[int], num_outputs: int, dropout: float) -> None:
        super().__init__()
        self.widths = widths
        steps = ["linear", f"dropout:{dropout}"]
        self.heads = nn.ModuleList(Steps(steps, width, num_outputs) for width in widths)

    def forward(self, h: Tensor, size: Tensor | None = None) -> Tensor:
        layers = zip(self.heads, h.split(self.widths, dim=1), strict=True)
        return torch.stack([head(layer) for head, layer in layers]).sum(0)


class DropGNN(Siamese):
    """Papp et al., "DropGNN: Random Dropouts Increase the Expressiveness of Graph Neural Networks"
    (2021). In training, each subgraph also predicts by itself.

        y = Σ_layers Dropout(Lin(mean_s Σ_v x[s,v])), with the input as the first layer
    """

    title = "DropGNN"
    pads = True
    nests = False
    ignores = SET_KEYS | {"jump"}
    usual_policy = NodeDropped
    subgraph_pool = "sum"

    class Settings(Siamese.Settings):
        head_dropout: Probability = 0.5
        """Dropout on each layer's prediction."""
        side_weight: Probability = 0.25
        """The share of the loss that comes from single subgraphs."""

    def __init__(self, inputs: Inputs, gnn: BaseGNN, num_outputs: int, **settings: Any) -> None:
        super().__init__(inputs, gnn.but(jump="all", sets=[]), **settings)
        heads = self.stack.widths, num_outputs, self.settings.head_dropout
        self.head = LayerHeads(*heads)
        self.side_head = LayerHeads(*heads) if self.settings.side_weight else None

    def wider_head(self, count: int, num_outputs: int) -> nn.Module:
        return LayerHeads([*self.stack.widths, count], num_outputs, self.settings.head_dropout)

    def predict(self, subgraphs: Tensor, batch: Batch) -> Output:
        output = super().predict(subgraphs, batch)
        if not (self.side_head and self.training):
            return output
        # Padding belongs to the last graph, which has no label, so it adds nothing to the loss.
        each = self.settings.side_weight, self.side_head(subgraphs), batch.by_graph.index
        return output._replace(of_subgraphs=SubgraphPredictions(*each))
