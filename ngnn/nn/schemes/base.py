"""What every aggregation scheme has in common."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn

from ngnn.bags import Policy, Reads, Tie
from ngnn.batch.builder import ALL_READ
from ngnn.batch.memory import Footprint
from ngnn.batch.pieces import Pieces, piecewise
from ngnn.batch.planning import Needs
from ngnn.errors import UserError
from ngnn.nn.declarations import counted_footprint, declared_reads
from ngnn.nn.descriptor_scale import DescriptorScale
from ngnn.nn.joining_head import JoiningHead
from ngnn.nn.schemes.combination import ROOTED_POLICIES, Combination
from ngnn.nn.steps import Steps
from ngnn.ops import Bag, State
from ngnn.ops.bag import Batch, NodeExamples
from ngnn.settings.parts import Part, Reduction, Step
from ngnn.wl import Refinement

SubgraphPool = Annotated[
    Literal["mean", "sum", "max", "centre"],
    Field(description="How a subgraph's copies are pooled."),
]
GraphPool = Annotated[
    Reduction, Field(description="How a graph's subgraphs are pooled, or the nodes of a plain GNN.")
]
Head = Annotated[
    list[Step], Field(description="The steps between a graph's embedding and the last linear map.")
]
SET_KEYS = frozenset({"sets", "triple_type"})
STACK_KEYS = SET_KEYS | {"first_width", "virtual_node", "after", "last_activation", "jump"}
STACK_KEYS |= {"after_residual", "feed_forward", "common_edges"}


class Readout(Part.Settings):
    graph_pool: GraphPool = "mean"
    head: Head = ["linear:2x", "relu"]


class Pooling(Readout):
    subgraph_pool: SubgraphPool = "mean"


class SubgraphPredictions(NamedTuple):
    """A prediction from each subgraph alone. Together they take the share `weight` of the loss."""

    weight: float
    prediction: Tensor
    graph: Tensor


class Output(NamedTuple):
    prediction: Tensor
    embedding: Tensor
    of_subgraphs: SubgraphPredictions | None = None


class Scheme(Part, nn.Module):
    """A whole model, built as `cls(inputs, gnn, num_outputs, **settings)`.

    It `encode`s each subgraph as a vector, `combine`s those of a graph, and applies its head. In
    formulas, x[s,v] is the state of node v's copy in subgraph s.

    Shapes:
        states: `[rows, width]`; subgraphs: `[subgraphs, width]`; prediction: `[graphs, outputs]`.
    """

    layouts: ClassVar[tuple[str, ...]] = ("aligned", "compact")
    """The layouts that it works on, its paper's first."""
    needs_roots: ClassVar[bool] = False
    """It works only with a node-based policy."""
    takes_picked_roots: ClassVar[bool] = False
    """Though it needs roots, a subgraph for only some of the nodes will do."""
    embeds_distances: ClassVar[bool] = False
    """It embeds `policy.distances` at a width of its own."""
    nests: ClassVar[bool] = False
    """It works with policies of a higher order."""
    ignores: ClassVar[frozenset[str]] = SET_KEYS
    """The common keys of the `gnn` group that it has no use for. A user's scheme need not list
    them, since what it reads is observed."""
    usual_policy: ClassVar[type[Policy] | None] = None
    """The policy that its title implies."""

    reads = Reads(tie=Tie.COPY)
    """What it reads beyond what its modules declare. By default nothing is shared."""
    depth: int
    """The layers for which copy classes are needed."""
    shared_layers: int | None = None
    """The layers that come before it needs single copies, if it ever does."""
    shared_in_training: int | None = None
    """The layers that come before dropout makes all copies differ, if it does."""
    independent = False
    """Whether a subgraph is encoded without regard to the others."""
    follows_edges = False
    """Whether a layer takes a state no further than to its neighbours."""
    unread = ALL_READ
    """What its batches can do without. It does not hold for a subclass from outside."""
    head: nn.Module
    subgraph_pool = graph_pool = "mean"

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        vars(self).update(self.settings.model_dump(include={"subgraph_pool", "graph_pool"}))
        self.descriptor_scale: DescriptorScale | None = None

    def forward(self, bag: Bag | Pieces) -> Output:
        if bag.examples is None:
            return self.predict(self._encode_all(bag), bag)
        encode = self.encode if bag.examples.rooted else self.mean_of_copies
        encoded = piecewise(self, encode, bag) if isinstance(bag, Pieces) else encode(bag)
        return self._output(self.node_states(encoded, bag, bag.examples), bag)

    def states(self, bag: Bag) -> list[State]:
        """The final states of the copies."""
        raise NotImplementedError

    def encode(self, bag: Bag) -> Tensor:
        """One vector for each outermost subgraph."""
        return bag.pool(self.states(bag), self.subgraph_pool)

    def combine(self, subgraphs: Tensor, batch: Batch) -> Tensor:
        """One vector for each graph."""
        return batch.by_graph.pool(subgraphs, self.graph_pool)

    def predict(self, subgraphs: Tensor, batch: Batch) -> Output:
        return self._output(self.combine(subgraphs, batch), batch)

    def mean_of_copies(self, bag: Bag) -> Tensor:
        """One vector for each node. It takes the place of `encode` where nodes are not roots."""
        return torch.cat([rows.by_node.pool(x, "mean") for x, rows in self.states(bag)], dim=1)

    def node_states(self, encoded: Tensor, batch: Batch, examples: NodeExamples) -> Tensor:
        """One vector for each example. It takes the place of `combine` where they are nodes."""
        return examples.node.spread(by_node(encoded, batch, examples))

    @property
    def local(self) -> bool:
        """Whether `node_states` follow from a node's own subgraphs, without the rest of the bag."""
        return self.independent

    def embed_nodes(self, bag: Bag | Pieces, by_root: bool = True) -> Tensor:
        """A node's subgraph if it has one, or else the mean of its copies, in an unshared bag."""
        if bag.root_nodes and by_root:
            return bag.by_root.pool(self._encode_all(bag), "sum")
        totals, copies = [], []
        for piece in (make() for make in bag.pieces) if isinstance(bag, Pieces) else [bag]:
            x, rows = self.states(piece)[-1]
            totals.append(rows.by_node.pool(x, "sum"))
            copies.append(rows.by_node.pool(torch.ones_like(x[:, :1]), "sum"))
        # Pieces cut through graphs only where subgraphs are independent.
        join: Any = sum if self.independent else torch.cat
        return join(totals) / join(copies).clamp(min=1)

    def take_descriptors(self, count: int, num_outputs: int) -> None:
        """From now on the head reads so many descriptors of a graph after its embedding."""
        self.head, self.descriptor_scale = (
            self.wider_head(count, num_outputs),
            DescriptorScale(count),
        )

    def wider_head(self, count: int, num_outputs: int) -> nn.Module:
        """A new head that has so many more inputs."""
        kind = type(self)
        own_way = kind.forward is not Scheme.forward or kind.predict is not Scheme.predict
        if own_way or not (isinstance(self.head, Steps) and hasattr(self.settings, "head")):
            raise UserError(
                f"{kind.__name__} has a readout of its own, with no place for descriptors. "
                "Set dataset.descriptors=[], or give the class a method `wider_head`."
            )
        width = next(self.head.parameters()).shape[-1]  # of a linear map or a norm
        return JoiningHead(self.settings.head, width, count, num_outputs)

    def needs(self) -> Needs:
        """What its batches must hold, and how they may be shared and cut."""
        shared = self.shared_layers, self.shared_in_training
        return Needs(declared_reads(self), self.depth, *shared, self.independent, self.footprint())

    def footprint(self) -> Footprint:
        """The memory that `encode` takes."""
        parts = [module for name, module in self.named_children() if name != "head"]
        return counted_footprint(parts, self.depth, declared_reads(self))

    def refinement(self) -> Refinement | None:
        """The colour refinement that tells apart exactly what it can, if one is known."""
        return None

    @classmethod
    def bag_of(cls, policy: Policy) -> Policy:
        """The policy that it runs on when it is given this one."""
        return policy

    @classmethod
    def method(cls, given: Combination) -> str:
        """The model as the papers call it, such as `DS-GNN (EGO+)`."""
        details = [] if given.policy is cls.usual_policy else [given.titles["policy"]]
        details += [f"order {given.order}"] if given.order > 1 else []
        return cls.title_with(given) + (f" ({', '.join(details)})" if details else "")

    @classmethod
    def title_with(cls, given: Combination) -> str:
        return given.titles["aggregation"]

    @classmethod
    def layout_matters(cls, given: Combination) -> bool:
        """Where every node stays in every subgraph, both layouts are one."""
        return len(cls.layouts) == 1 or not given.policy.keeps_every_node

    @classmethod
    def refusals(cls, given: Combination) -> Iterator[str]:
        """Why the combination has no meaning, if it has none, and what to do instead."""
        policy, gnn, scheme = given.options.values()
        if given.layout not in cls.layouts:
            yield given.lacks_grid()
        picked = given.policy.picks_roots and cls.takes_picked_roots
        if cls.needs_roots and not (given.has_roots or picked):
            yield given.lacks_roots()
        centre = getattr(given.settings, "subgraph_pool", None) == "centre"
        if centre and not (given.has_roots or given.policy.keeps_root or given.policy.plain):
            yield f"{given.lacks_roots('Centre pooling')} Or set aggregation.subgraph_pool=mean."
        if given.order > 1 and not cls.nests:
            yield f"{scheme} does not nest; use aggregation=nested, or set policy.order=1."
        if given.order > 1 and (given.policy.random or given.policy.picks_roots):
            yield f"{policy} does not nest; set policy.order=1."
        rootless = given.level == "node" and not (given.policy.node_based or given.policy.paired)
        if rootless and (given.gnn.sets or given.order > 1):
            what = f"The sets of {gnn}" if given.gnn.sets else "The levels of policy.order"
            yield f"{what} give no state for a node under {policy}; {ROOTED_POLICIES}."
        if given.gnn.sets and "sets" in cls.ignores:
            yield (
                f"{gnn} pools its sets over whole subgraphs, which {scheme} has no place for; "
                "use aggregation=nested, or gnn=k1."
            )

    def _output(self, embedding: Tensor, batch: Batch) -> Output:
        size = () if batch.example_size is None else (batch.example_size,)
        if self.descriptor_scale is None:
            return Output(self.head(embedding, *size), embedding)
        joined = torch.cat([embedding, self.descriptor_scale(batch.descriptors)], dim=1)
        return Output(self.head(joined, *size), embedding)

    def _encode_all(self, bag: Bag | Pieces) -> Tensor:
        return piecewise(self, self.encode, bag) if isinstance(bag, Pieces) else self.encode(bag)


def by_node(encoded: Tensor, batch: Batch, examples: NodeExamples) -> Tensor:
    """One vector for each node of the batch; zero for one whose subgraphs were not needed."""
    return batch.by_root.pool(encoded, "mean") if examples.rooted else encoded


def make_head(steps: Sequence[str], in_channels: int, num_outputs: int) -> nn.Module:
    return Steps([*steps, f"linear:{num_outputs}"], in_channels)
