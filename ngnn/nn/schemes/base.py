"""The base class of aggregation schemes."""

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
"""The `gnn` keys that only the set branches of k-GNNs read."""
STACK_KEYS = SET_KEYS | {"first_width", "virtual_node", "after", "last_activation", "jump"}
"""The `gnn` keys that have no effect on a scheme that arranges the layers itself."""
STACK_KEYS |= {"after_residual", "feed_forward", "common_edges"}


class Readout(Part.Settings):
    graph_pool: GraphPool = "mean"
    head: Head = ["linear:2x", "relu"]


class Pooling(Readout):
    subgraph_pool: SubgraphPool = "mean"


class SubgraphPredictions(NamedTuple):
    """A prediction from each subgraph alone, for an auxiliary loss such as DropGNN's."""

    weight: float
    """The auxiliary loss's fraction of the total loss."""
    prediction: Tensor
    """The predictions, `[subgraphs, outputs]`."""
    graph: Tensor
    """The graph of each subgraph, `[subgraphs]`."""


class Output(NamedTuple):
    """The result of a `Scheme`. An example is a graph, or a node in a node-level task."""

    prediction: Tensor
    """The head's output, such as logits, `[examples, outputs]`."""
    embedding: Tensor
    """The vector that the head was applied to, without descriptors, `[examples, width]`."""
    subgraph_predictions: SubgraphPredictions | None = None
    """Predictions from single subgraphs for an auxiliary loss, or None."""


class Scheme(Part, nn.Module):
    """The base class of aggregation schemes. A scheme is a whole model, from bag to prediction.

    A subclass is built as `cls(inputs, gnn, num_outputs, **settings)`. It must set `depth` and
    `head`, and implement `states`. It can override any other stage of the forward pass:

        x = states(bag)          the final state of each copy
        h = encode(bag)          pools x to one vector for each subgraph
        g = combine(h, bag)      pools h to one vector for each graph
        y = head(g)              the prediction

    A subclass runs on single copies unless it declares `reads`.

    Args:
        **settings: Values for the fields of the class's `Settings`, available as `self.settings`.

    Shapes:
        x: `[rows, width]`
        h: `[subgraphs, width]`
        g: `[graphs, width]`
        y: `[graphs, num_outputs]`
    """

    layouts: ClassVar[tuple[str, ...]] = ("aligned", "compact")
    """The values of `policy.layout` that the scheme supports. The first is the default."""
    needs_roots: ClassVar[bool] = False
    """True if the scheme needs one subgraph for each node, with that node as its root."""
    takes_picked_roots: ClassVar[bool] = False
    """True if the scheme, although it needs roots, accepts subgraphs for only some nodes."""
    embeds_distances: ClassVar[bool] = False
    """True if the scheme embeds `policy.distances` itself, at a width of its own choice."""
    nests: ClassVar[bool] = False
    """True if the scheme supports `policy.order` above 1."""
    ignores: ClassVar[frozenset[str]] = SET_KEYS
    """The common keys of the `gnn` group that have no effect on the scheme. Your own scheme need
    not list them, because ngnn observes which keys it reads."""
    usual_policy: ClassVar[type[Policy] | None] = None
    """The policy that the scheme's title implies. Reports name the policy only if it differs."""

    reads = Reads(tie=Tie.COPY)
    """What the scheme reads, besides what its submodules declare. The default shares no rows."""
    depth: int
    """The number of message-passing layers, and so the last depth of `bag.rows`."""
    shared_layers: int | None = None
    """The number of layers after which the scheme needs single copies, or None for never."""
    shared_in_training: int | None = None
    """The number of layers after which dropout ends sharing in training, or None for never."""
    independent = False
    """True if each subgraph is encoded without reading the other subgraphs."""
    follows_edges = False
    """True if each layer moves information at most one edge further."""
    unread = ALL_READ
    """The parts of a batch that the scheme never uses, and that need not be built. It is ignored
    for subclasses outside ngnn."""
    head: nn.Module
    """The module that maps an embedding to a prediction. In a padded batch, it is also passed
    `batch.example_size`."""
    subgraph_pool = graph_pool = "mean"

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        vars(self).update(self.settings.model_dump(include={"subgraph_pool", "graph_pool"}))
        self.descriptor_scale: DescriptorScale | None = None

    def forward(self, bag: Bag | Pieces) -> Output:
        """Predict each graph of a batch, or each chosen node in a node-level task.

        Args:
            bag: The batch. One that is too large for memory comes as `Pieces`, which are encoded
                one after another.

        Returns:
            The predictions, and the embeddings that they were made from.
        """
        if bag.examples is None:
            return self.predict(self._encode_all(bag), bag)
        encode = self.encode if bag.examples.rooted else self.mean_of_copies
        encoded = piecewise(self, encode, bag) if isinstance(bag, Pieces) else encode(bag)
        return self._output(self.node_states(encoded, bag, bag.examples), bag)

    def states(self, bag: Bag) -> list[State]:
        """Compute the final states of the copies. A subclass implements this.

        Args:
            bag: The batch.

        Returns:
            The states to pool, usually `[State(x, bag.rows(self.depth))]`. Several states are
                pooled separately and then concatenated, as in jumping knowledge.
        """
        raise NotImplementedError

    def encode(self, bag: Bag) -> Tensor:
        """Compute one vector for each subgraph. By default, pool `states` by `subgraph_pool`.

        Args:
            bag: The batch.

        Returns:
            The vectors of the outermost subgraphs, `[subgraphs, width]`.
        """
        return bag.pool(self.states(bag), self.subgraph_pool)

    def combine(self, subgraphs: Tensor, batch: Batch) -> Tensor:
        """Compute one vector for each graph. By default, pool its subgraphs by `graph_pool`.

        Args:
            subgraphs: The result of `encode`, `[subgraphs, width]`.
            batch: The batch.

        Returns:
            The graphs' embeddings, `[graphs, width]`.
        """
        return batch.by_graph.pool(subgraphs, self.graph_pool)

    def predict(self, subgraphs: Tensor, batch: Batch) -> Output:
        """Apply `combine` and then the head.

        Args:
            subgraphs: The result of `encode`, `[subgraphs, width]`.
            batch: The batch.

        Returns:
            The graphs' predictions and embeddings.
        """
        return self._output(self.combine(subgraphs, batch), batch)

    def mean_of_copies(self, bag: Bag) -> Tensor:
        """Average the final states of each node's copies.

        In a node-level task, this replaces `encode` if the nodes have no subgraphs of their own.

        Args:
            bag: The batch.

        Returns:
            One vector for each node, `[nodes, width]`.
        """
        return torch.cat([rows.by_node.pool(x, "mean") for x, rows in self.states(bag)], dim=1)

    def node_states(self, encoded: Tensor, batch: Batch, examples: NodeExamples) -> Tensor:
        """Compute one vector for each node to predict. It replaces `combine` in node-level tasks.

        Args:
            encoded: The result of `encode` if `examples.rooted`, and otherwise of `mean_of_copies`.
            batch: The batch.
            examples: The nodes to predict.

        Returns:
            The nodes' embeddings, `[examples, width]`.
        """
        return examples.node.spread(by_node(encoded, batch, examples))

    @property
    def local(self) -> bool:
        """True if a node's prediction needs only its own subgraphs, and not the rest of the bag."""
        return self.independent

    def embed_nodes(self, bag: Bag | Pieces, by_root: bool = True) -> Tensor:
        """Compute an embedding for every node of a batch.

        Args:
            bag: The batch. It must be unshared if the embedding is the mean of a node's copies.
            by_root: If true and the policy has roots, a node gets the sum of its subgraphs'
                vectors. Otherwise it gets the mean of its copies' last states.

        Returns:
            The embeddings, `[nodes, width]`.
        """
        if bag.root_nodes and by_root:
            return bag.by_root.pool(self._encode_all(bag), "sum")
        totals, copies = [], []
        for piece in (make() for make in bag.pieces) if isinstance(bag, Pieces) else [bag]:
            x, rows = self.states(piece)[-1]
            totals.append(rows.by_node.pool(x, "sum"))
            copies.append(rows.by_node.pool(torch.ones_like(x[:, :1]), "sum"))
        # With independent subgraphs, each piece covers all nodes. Otherwise it has its own graphs.
        join: Any = sum if self.independent else torch.cat
        return join(totals) / join(copies).clamp(min=1)

    def take_descriptors(self, count: int, num_outputs: int) -> None:
        """Replace the head by one that also reads `batch.descriptors`.

        Args:
            count: The number of descriptors of each graph.
            num_outputs: The width of the prediction.
        """
        self.head = self.wider_head(count, num_outputs)
        self.descriptor_scale = DescriptorScale(count)

    def wider_head(self, count: int, num_outputs: int) -> nn.Module:
        """Build a new head whose input is the embedding followed by the descriptors.

        Override this if the scheme has a custom readout and should support descriptors.

        Args:
            count: The number of descriptors of each graph.
            num_outputs: The width of the prediction.

        Returns:
            A module from `[graphs, width + count]` to `[graphs, num_outputs]`.
        """
        kind = type(self)
        custom_readout = kind.forward is not Scheme.forward or kind.predict is not Scheme.predict
        if custom_readout or not (isinstance(self.head, Steps) and hasattr(self.settings, "head")):
            raise UserError(
                f"{kind.__name__} has its own readout, which cannot take descriptors. "
                "Set dataset.descriptors=[], or give the class a method `wider_head`."
            )
        width = next(self.head.parameters()).shape[-1]  # the head's input width
        return JoiningHead(self.settings.head, width, count, num_outputs)

    def needs(self) -> Needs:
        """Return what the model's batches must hold, and how they may be shared and split."""
        if not hasattr(self, "depth"):
            name = type(self).__name__
            raise UserError(f"{name} must set self.depth to its number of message-passing layers.")
        shared = self.shared_layers, self.shared_in_training
        return Needs(declared_reads(self), self.depth, *shared, self.independent, self.footprint())

    def footprint(self) -> Footprint:
        """Return an estimate of the memory that `encode` needs for each row in training."""
        parts = [module for name, module in self.named_children() if name != "head"]
        return counted_footprint(parts, self.depth, declared_reads(self))

    def refinement(self) -> Refinement | None:
        """Return the colour refinement that is exactly as expressive as the model, or None."""
        return None

    @classmethod
    def bag_of(cls, policy: Policy) -> Policy:
        """Return the policy to run when the user chooses `policy`. By default it is unchanged."""
        return policy

    @classmethod
    def method(cls, given: Combination) -> str:
        """Return the model's full name for reports, such as `DS-GNN (EGO+)`."""
        details = [] if given.policy is cls.usual_policy else [given.titles["policy"]]
        details += [f"order {given.order}"] if given.order > 1 else []
        return cls.title_with(given) + (f" ({', '.join(details)})" if details else "")

    @classmethod
    def title_with(cls, given: Combination) -> str:
        """Return the model's name without its policy, such as `DS-GNN` or `Nested GIN`."""
        return given.titles["aggregation"]

    @classmethod
    def layout_matters(cls, given: Combination) -> bool:
        """Return True if the key `policy.layout` applies to this combination.

        It does not if the scheme supports both layouts and every subgraph holds every node.
        """
        return len(cls.layouts) == 1 or not given.policy.keeps_every_node

    @classmethod
    def refusals(cls, given: Combination) -> Iterator[str]:
        """Check that the scheme can run with the chosen policy, base GNN and settings.

        Args:
            given: The choices. This runs before any data is read.

        Yields:
            One message for each problem, which also says what to do instead.
        """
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
                f"{gnn} pools its sets over whole subgraphs, which {scheme} does not support; "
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
    """Return one vector for each node of the batch, or zeros if its subgraphs were left out."""
    return batch.by_root.pool(encoded, "mean") if examples.rooted else encoded


def make_head(steps: Sequence[str], in_channels: int, num_outputs: int) -> nn.Module:
    return Steps([*steps, f"linear:{num_outputs}"], in_channels)
