"""Finds which graphs a configured model can tell apart, with any weights."""

from dataclasses import replace

import numpy as np
import torch
from tqdm import tqdm

from ngnn.bags.copies import Copies
from ngnn.bags.extraction import MOST_THREADS, chunks, in_parallel
from ngnn.bags.hashing import number
from ngnn.batch.memory import GB, budget, more_memory
from ngnn.batch.planning import MOST_COPIES
from ngnn.config.model_builder import ModelBuilder
from ngnn.data.graphs import Columns, Graphs, Summary
from ngnn.data.naming import graph_name
from ngnn.errors import UserError
from ngnn.settings.root import Config
from ngnn.wl import Coupled, Neighbourhood, Separate
from ngnn.wl.colours import pooled
from ngnn.wl.refinements import CHUNK, GraphChunk, ModelInput

BYTES_PER_COPY, BYTES_PER_EDGE, BYTES_PER_PAIR = 240, 48, 80
ANY_DATA = Summary(Columns(), Columns(), mean_nodes=2, max_degree=1, mean_degree=1, std_degree=1)


def check(config: Config) -> None:
    """Raise unless an exact colour refinement describes the model."""
    builder, policy, gnn = ModelBuilder(config), config.policy, config.gnn
    known = builder.scheme.own("refinement", None)
    refinement = known and builder.model(ANY_DATA, 1).refinement()
    for refused, cause, fix in (
        (builder.policy.cls.random, f"policy={policy.name} is random", "try policy=node_deleted"),
        (
            policy.sample < 1 and "policy.sample" not in builder.unused(),
            "a sampled bag is random",
            "set policy.sample=1",
        ),
        (
            getattr(policy, "max_per_hop", None),
            "the nodes that policy.max_per_hop keeps depend on their numbering",
            "set it to null",
        ),
        (
            any(each.kind == "laplacian" for each in config.encoder.encodings),
            "Laplacian eigenvectors depend on the nodes' numbering",
            "use rwse or cse",
        ),
        (
            builder.policy.cls.picks_roots
            and builder.scheme.cls.needs_roots
            and isinstance(refinement, Coupled),
            f"policy={policy.name} fills only some rows of the grid",
            "use policy=node_marked, which bounds it",
        ),
        (
            not builder.layer.ours,
            f"nothing is known of what {gnn.target} reads",
            "gnn=gine bounds every message-passing layer",
        ),
        (
            not refinement,
            f"{config.aggregation.target} names none",
            "give it a `refinement` method",
        ),
        (
            gnn.sets,
            f"gnn={gnn.name} works on sets of nodes",
            "use gnn=k1 for its message passing, or gnn=ppgn for 3-WL",
        ),
        (
            isinstance(refinement, Coupled) and refinement.centre and not config.distinguish.rounds,
            "pooled roots can go on changing after the colours of a coupled bag are stable",
            "set distinguish.rounds, or aggregation.subgraph_pool=sum",
        ),
    ):
        if refused:
            raise UserError(f"There is no exact refinement for this model: {cause}; {fix}.")


def name(config: Config) -> str:
    """Return the name of the model's refinement, such as 1-WL."""
    builder = ModelBuilder(config)
    refinement, on_pairs = builder.model(ANY_DATA, 1).refinement(), builder.layer.cls.on_pairs
    assert refinement is not None
    if builder.policy.cls.plain and isinstance(refinement, Separate):
        return "3-WL" if on_pairs else "1-WL"
    return f"{refinement.name} with 3-WL" if on_pairs else refinement.name


def classify(config: Config, graphs: Graphs) -> np.ndarray:
    """Return each graph's class, numbered by first appearance.

    Graphs in one class get the same output from the model, whatever its weights.
    """
    builder = ModelBuilder(config)
    model, on_pairs = builder.model(graphs.summary, 1), builder.layer.cls.on_pairs
    reads, refinement = model.needs().reads, model.refinement()
    assert refinement is not None
    graphs = builder.prepared(graphs)
    extraction = replace(builder.extraction(graphs.summary), labels=reads.labels)
    seen = ModelInput(extraction, reads.edges, on_pairs, config.distinguish.rounds)

    whole = Copies.of(graphs)
    slots = extraction.slots(whole)
    slot_sizes = extraction.sizes(whole, slots)
    if isinstance(refinement, Neighbourhood):
        slot_sizes = refinement.sizes(whole)
    sizes = np.bincount(slots.graph, slot_sizes)
    held, widest = np.zeros((2, len(graphs)))
    (np.add if refinement.whole_bags else np.maximum).at(held, slots.graph, slot_sizes)
    if on_pairs:
        np.maximum.at(widest, slots.graph, extraction.nodes(whole, slots))
        if not isinstance(refinement, Separate) or refinement.outer_layers:
            widest = graphs.num_nodes  # some layers may run on the whole graph
    threads = _threads(config, graphs, held, widest)

    with tqdm(total=sizes.sum(), unit=" copies", unit_scale=True, disable=None, leave=False) as bar:

        def colour(part: slice) -> np.ndarray:
            chunk = GraphChunk(seen, graphs.take(np.arange(part.start, part.stop)))
            graph = extraction.slots(chunk.whole).graph
            colours = pooled(refinement(chunk), graph, len(chunk.graphs))
            bar.update(sizes[part].sum())
            return colours

        return number(np.concatenate(in_parallel(colour, chunks(sizes, CHUNK), threads)))[0]


def _threads(config: Config, graphs: Graphs, copies: np.ndarray, widest: np.ndarray) -> int:
    """Return as many threads as fit in memory, given each graph's peak copies and nodes."""
    degree = np.diff(graphs.edge_ptr[graphs.node_ptr]) / graphs.num_nodes
    needed = copies * (BYTES_PER_COPY + degree * BYTES_PER_EDGE) + widest**2 * BYTES_PER_PAIR
    host = torch.device("cpu")
    allowed, worst = budget(config.engine.memory_gb, host), needed.argmax()
    if needed[worst] > allowed or copies.max() > MOST_COPIES:
        raise UserError(
            f"{graph_name(config.dataset, None, int(worst))} has {graphs.num_nodes[worst]:,} "
            f"nodes, and its refinement needs about {needed[worst] / GB:,.2g} GB, of "
            f"{allowed / GB:.2g} allowed. To go on: {more_memory(needed[worst], host)}; "
            "or take smaller subgraphs or aggregation=nested, which refines one at a time."
        )
    return int(min(torch.get_num_threads(), MOST_THREADS, allowed // needed[worst]))
