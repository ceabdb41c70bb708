"""Which graphs a configured model can tell apart, whatever its weights."""

from dataclasses import replace

import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from ngnn import assembly
from ngnn.bags import Reads, Whole
from ngnn.bags.copies import Copies
from ngnn.bags.extraction import MOST_THREADS, chunks, in_parallel
from ngnn.bags.hashing import number
from ngnn.config.root import Config
from ngnn.data.graphs import Graphs
from ngnn.errors import UserError
from ngnn.expressivity.colours import pooled
from ngnn.expressivity.refinements import (
    CHUNK,
    Batch,
    Branch,
    Coupled,
    Refilled,
    Refinement,
    Separate,
    Setup,
)
from ngnn.nn import DSS, GNNAK, IDGNN, PPGN, SSWL, SUN, Nested, ReIGN, Scheme
from ngnn.nn.batcher import MOST_COPIES
from ngnn.nn.memory import GB, budget
from ngnn.nn.schemes.reign import TERMS
from ngnn.nn.schemes.siamese import Siamese

NAMES = {
    IDGNN: "ID-WL", Siamese: "DS-WL", DSS: "DSS-WL", SUN: "SUN-WL", SSWL: "SSWL",
    GNNAK: "Subgraph-1-WL", ReIGN: "ReIGN-WL",
}  # fmt: skip
BYTES_PER_COPY, BYTES_PER_EDGE, BYTES_PER_PAIR = 240, 48, 80


def check(config: Config) -> None:
    """Refuse a model that no refinement here describes."""
    policy, _, scheme = assembly.classes(config)
    unused, foreign = assembly.unused(config), assembly.foreign_targets(config)
    own_network = [target for target in foreign if target != config.policy.target]
    centre = config.aggregation.subgraph_pool in ("centre", "center")
    for refused, cause, fix in (
        (policy.random, f"policy={config.policy.name} is random", "try policy=node_deleted"),
        (
            config.policy.sample < 1 and "policy.sample" not in unused,
            "a sampled bag is random",
            "set policy.sample=1",
        ),
        (
            config.policy.max_per_hop and "policy.max_per_hop" not in unused,
            "the nodes that policy.max_per_hop keeps depend on their numbering",
            "set it to null",
        ),
        (
            own_network,
            f"nothing is known of what {' and '.join(own_network)} reads",
            "gnn=gine bounds every message-passing layer",
        ),
        (
            config.gnn.sets,
            f"gnn={config.gnn.name} works on sets of nodes",
            "use gnn=k1 for its message passing, or gnn=ppgn for 3-WL",
        ),
        (
            centre and issubclass(scheme, DSS | SUN | ReIGN) and not config.distinguish.rounds,
            "pooled roots can go on changing after the colours of a coupled bag are stable",
            "set distinguish.rounds, or aggregation.subgraph_pool=sum",
        ),
    ):
        if refused:
            raise UserError(f"There is no exact refinement for this model: {cause}; {fix}.")


def name(config: Config) -> str:
    policy, conv, scheme = assembly.classes(config)
    if issubclass(policy, Whole) and issubclass(scheme, Siamese):
        return "3-WL" if issubclass(conv, PPGN) else "1-WL"
    test = next(title for kind, title in NAMES.items() if issubclass(scheme, kind))
    return f"{test} with 3-WL" if issubclass(conv, PPGN) else test


def classify(config: Config, graphs: Graphs) -> np.ndarray:
    """The class of each graph, numbered as they appear. The model gives a class one output."""
    model = assembly.build_model(config, graphs.summary, 1)
    reads = model.all_reads
    extraction = replace(assembly.build_extraction(config, graphs.summary), labels=reads.labels)
    on_pairs = issubclass(assembly.classes(config)[1], PPGN)
    setup = Setup(extraction, reads.edges, on_pairs, config.distinguish.rounds)
    refinement = _refinement(config, model)

    whole = Copies.of(graphs)
    slots = extraction.slots(whole)
    slot_sizes = extraction.sizes(whole, slots)
    sizes = np.bincount(slots.graph, slot_sizes)
    held, widest = np.zeros((2, len(graphs)))
    (np.add if refinement.whole_bags else np.maximum).at(held, slots.graph, slot_sizes)
    if on_pairs:
        np.maximum.at(widest, slots.graph, extraction.nodes(whole, slots))
        if refinement != Separate(centre=model.subgraph_pool == "centre"):
            widest = graphs.num_nodes  # some layers may run on the whole graph
    threads = _threads(config, graphs, held, widest)

    with tqdm(total=sizes.sum(), unit=" copies", unit_scale=True, disable=None, leave=False) as bar:

        def colour(part: slice) -> np.ndarray:
            batch = Batch(setup, graphs.take(np.arange(part.start, part.stop)))
            graph = extraction.slots(batch.whole).graph
            colours = pooled(refinement(batch), graph, len(batch.graphs))
            bar.update(sizes[part].sum())
            return colours

        return number(np.concatenate(in_parallel(colour, chunks(sizes, CHUNK), threads)))[0]


def _refinement(config: Config, model: Scheme) -> Refinement:
    settings, centre = config.aggregation, model.subgraph_pool == "centre"
    if isinstance(model, Siamese):
        return Separate(centre, settings.outer_layers if isinstance(model, Nested) else 0)
    if isinstance(model, GNNAK):
        degrees = "degree" in _labels(model.encoder)
        return Refilled(settings.parts, settings.inner_layers, degrees, _labels(model.layers))
    if isinstance(model, ReIGN):
        branches = [Branch(TERMS[t.term], t.target, t.steps is None) for t in settings.terms]
    elif isinstance(model, DSS):
        along = "summed" if settings.adjacency == "summed" else "graph"
        branches = [Branch(TERMS["HL"]), Branch(TERMS["VGL"]._replace(along=along))]
    elif isinstance(model, SUN):
        terms = ["HL", "VGL", "Rs", "Rv", *["HG"] * settings.row_terms]
        branches = [Branch(TERMS[term]) for term in terms]
    else:
        branches = [Branch(TERMS[term]) for term in ["HL", "VL", *["Rv"] * settings.root_term]]
    return Coupled(branches, centre)


def _labels(module: nn.Module) -> frozenset[str]:
    return frozenset().union(*(getattr(each, "reads", Reads()).labels for each in module.modules()))


def _threads(config: Config, graphs: Graphs, copies: np.ndarray, widest: np.ndarray) -> int:
    """As many as the memory allows, given the copies and the nodes that a graph needs at once."""
    degree = np.diff(graphs.edge_ptr[graphs.node_ptr]) / graphs.num_nodes
    needed = copies * (BYTES_PER_COPY + degree * BYTES_PER_EDGE) + widest**2 * BYTES_PER_PAIR
    allowed, worst = budget(config.engine.memory_gb, torch.device("cpu")), needed.argmax()
    if needed[worst] > allowed or copies.max() > MOST_COPIES:
        raise UserError(
            f"Graph {worst} has {graphs.num_nodes[worst]:,} nodes, and its refinement needs about "
            f"{needed[worst] / GB:,.2g} GB, of {allowed / GB:.2g} allowed. Raise engine.memory_gb, "
            "or take smaller subgraphs or aggregation=nested, which refines one at a time."
        )
    return int(min(torch.get_num_threads(), MOST_THREADS, allowed // needed[worst]))
