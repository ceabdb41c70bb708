"""HyMN."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ngnn.bags import Central, Policy
from ngnn.bags.central import CentralAndUnmarked
from ngnn.nn.encoder import Inputs
from ngnn.nn.gnn import BaseGNN
from ngnn.nn.schemes.base import SET_KEYS, Pooling, make_head
from ngnn.nn.schemes.combination import Combination
from ngnn.nn.schemes.siamese import Siamese
from ngnn.wl import Refinement, Separate


class HyMN(Siamese):
    """HyMN (`aggregation=hymn`): marks a few central nodes, and passes the mark to every layer.

    It comes from Southern et al., "Balancing Efficiency and Expressiveness: Subgraph GNNs with
    Walk-Based Centrality" (2025;
    [paper](https://arxiv.org/search/?searchtype=title&query=Balancing+Efficiency+and+Expressiveness);
    [code](https://github.com/jks17/HyMN)). The mark `c[s,v]` is 1 on the root of s, and 0
    elsewhere.

        x[s,·] ← Layer(x[s,·] ‖ c[s,·])
        y = Head(pool_s pool_v x[s,v])

    With `policy=central`, the bag also holds the unmarked graph. A node's copy in a marked subgraph
    shares a row with its unmarked copy until the mark reaches it.

    Args:
        inputs: The description of the input features and labels.
        gnn: The description of the base GNN.
        num_outputs: The width of the prediction.
        **settings: The `aggregation` keys `subgraph_pool`, `graph_pool` and `head`.

    Shapes:
        output.prediction: `[graphs, num_outputs]`
    """

    title = "HyMN"
    layouts = ("compact", "aligned")
    pads = needs_roots = takes_picked_roots = joins_mark = True
    nests = False
    ignores = SET_KEYS
    usual_policy = Central

    class Settings(Pooling):
        pass

    def __init__(self, inputs: Inputs, gnn: BaseGNN, num_outputs: int, **settings: Any) -> None:
        without_root = replace(inputs, marked="mark" in inputs.marks, mark_labels=("mark",))
        super().__init__(without_root, gnn, **settings)
        self.head = make_head(self.settings.head, self.width, num_outputs)

    def refinement(self) -> Refinement:
        return Separate("DS-WL", self.subgraph_pool == "centre")

    @classmethod
    def bag_of(cls, policy: Policy) -> Policy:
        return CentralAndUnmarked(**dict(policy.settings)) if type(policy) is Central else policy

    @classmethod
    def title_with(cls, given: Combination) -> str:
        return f"{given.titles['aggregation']} {given.titles['gnn']}"

    @classmethod
    def refusals(cls, given: Combination) -> Iterator[str]:
        yield from super().refusals(given)
        rootless = f"The unmarked subgraph of {given.options['aggregation']} has no root"
        if given.policy is Central and given.settings.subgraph_pool == "centre":
            yield f"{rootless} to pool; set aggregation.subgraph_pool=mean."
        if given.policy is Central and given.distances:
            yield f"{rootless} to measure from; set policy.distances=[]."
