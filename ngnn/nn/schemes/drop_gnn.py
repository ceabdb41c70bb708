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
from ngnn.ops import Batch
from ngnn.settings.parts import Probability


class LayerHeads(nn.Module):
    """Makes a prediction from each layer's embedding, applies dropout to each, and sums them."""

    def __init__(self, widths: list[int], num_outputs: int, dropout: float) -> None:
        super().__init__()
        self.widths = widths
        steps = ["linear", f"dropout:{dropout}"]
        self.heads = nn.ModuleList(Steps(steps, width, num_outputs) for width in widths)

    def forward(self, h: Tensor, size: Tensor | None = None) -> Tensor:
        layers = zip(self.heads, h.split(self.widths, dim=1), strict=True)
        return torch.stack([head(layer) for head, layer in layers]).sum(0)


class DropGNN(Siamese):
    """DropGNN (`aggregation=drop_gnn`): averages runs of the base GNN with random nodes dropped.

    It comes from Papp et al., "DropGNN: Random Dropouts Increase the Expressiveness of Graph Neural
    Networks" (2021; [paper](https://arxiv.org/search/?searchtype=title&query=DropGNN);
    [code](https://github.com/KarolisMart/DropGNN)). With x_l for the states after l layers,
    starting with the input:

        y = Σ_l Dropout(Lin(mean_s Σ_v x_l[s,v]))

    In training, a second head also predicts from each subgraph alone, for an auxiliary loss.

    Args:
        inputs: The description of the input features and labels.
        gnn: The description of the base GNN.
        num_outputs: The width of the prediction.
        **settings: The `aggregation` keys `head_dropout` and `side_weight`.

    Shapes:
        output.prediction: `[graphs, num_outputs]`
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
        """The fraction of the loss that comes from the predictions of single subgraphs."""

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
        return output._replace(subgraph_predictions=SubgraphPredictions(*each))
