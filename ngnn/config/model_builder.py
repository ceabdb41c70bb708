"""Builds a config's model from its three parts: the policy, the layer and the scheme."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ngnn.bags import Policy
from ngnn.bags.encodings import encoded
from ngnn.bags.extraction import Extraction
from ngnn.batch.batcher import Batcher
from ngnn.batch.builder import ALL_READ
from ngnn.batch.node_batcher import NodeBatcher
from ngnn.batch.writer import Placement
from ngnn.config import policy_code
from ngnn.config.choices import Choice, choice, shipped_keys
from ngnn.config.observation import COMMON_KEYS, Observation, dropped_arguments, keys_read
from ngnn.config.width import widest
from ngnn.data.graphs import Graphs, Summary
from ngnn.data.naming import graph_name
from ngnn.errors import UserError
from ngnn.nn import BaseGNN, Conv, Inputs, Scheme
from ngnn.nn.pyg_conv import PygConv
from ngnn.nn.schemes.combination import Combination
from ngnn.settings.model import AXES
from ngnn.settings.parts import Part, StackSettings
from ngnn.settings.root import Config


class ModelBuilder:
    """Builds the model and its batcher from a config that `choices.completed` has filled in."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.parts = [choice(axis, getattr(config, axis).target) for axis in AXES]
        self.policy, self.layer, self.scheme = self.parts

    @property
    def ours(self) -> bool:
        """True if all three parts are ngnn's own classes."""
        return all(part.ours for part in self.parts)

    @property
    def pads(self) -> bool:
        """True if the layer and the scheme both accept batches that are padded to fixed shapes."""
        return self.layer.own("pads", False) and self.scheme.own("pads", False)

    @property
    def method(self) -> str:
        """The model's name in the papers, such as `Nested GIN*` or `DS-GNN (EGO+)`."""
        model = self.scheme.cls.method(self.combination)
        if self.config.dataset.level != "link":
            return model
        return "SEAL" if model == "DGCNN" else f"{model} in SEAL"

    @property
    def defaults(self) -> dict[str, Any]:
        """The default values of the parts' own settings, by dotted key."""
        return {f"{p.axis}.{key}": value for p in self.parts for key, value in p.defaults.items()}

    @cached_property
    def combination(self) -> Combination:
        config, scheme, gnn = self.config, self.scheme.cls, self.config.gnn
        conv = self.layer.cls if issubclass(self.layer.cls, Conv) else PygConv
        titles = {p.axis: p.own("title", "") or getattr(config, p.axis).name for p in self.parts}
        base = conv.title_in(gnn) if self.layer.ours else self.layer.own("title", gnn.name.upper())
        starred = gnn.virtual_node and "virtual_node" not in self._ignored
        declared = config.aggregation.model_dump(include=set(scheme.Settings.model_fields))
        return Combination(
            scheme.Settings(**declared)
            if self.scheme.declared
            else scheme.Settings.model_construct(**declared),
            self.policy.cls,
            conv,
            gnn,
            config.policy.layout or scheme.layouts[0],
            1 if self.policy.cls.plain else config.policy.order,
            {axis: f"{axis}={getattr(config, axis).name}" for axis in AXES},
            titles | {"gnn": (gnn.label or base) + "*" * starred},
            tuple(config.policy.distances),
            config.dataset.level,
        )

    def check(self) -> None:
        """Raise `UserError` if the three parts and their settings cannot work together."""
        self.policy.cls.check_declarations()
        for message in self.scheme.cls.refusals(self.combination):
            raise UserError(message)
        sampled = self.config.policy.sample < 1 and not self.policy.cls.plain
        if sampled and self._node_level:
            raise UserError("Each labelled node needs its subgraphs; leave policy.sample at 1.")
        if self.config.engine.compile and (self.config.engine.piece_size or not self.pads):
            model = " with ".join(self.combination.options[axis] for axis in ("aggregation", "gnn"))
            cause = "Pieces" if self.config.engine.piece_size else f"The batches of {model}"
            raise UserError(f"{cause} cannot be padded to fixed shapes; leave engine.compile out.")
        if not issubclass(self.layer.cls, Conv):
            # PyG's layers take any keyword in their signature, so only building one reveals a typo.
            gnn = self.config.gnn
            try:
                self.layer.cls(
                    in_channels=gnn.width, out_channels=gnn.width, **self._arguments(self.layer)
                )
            except (TypeError, ValueError) as error:
                raise UserError(f"gnn._target_={gnn.target} cannot be built: {error}") from None

    def unused(self) -> dict[str, str]:
        """Return the model's dotted keys that have no effect, each with the reason.

        For a user's scheme or layer, this builds the model and runs it on a few tiny graphs.
        """
        return self._unread_keys() | self._declared_unused

    def _unread_keys(self) -> dict[str, str]:
        """Return the keys that a user's scheme or layer is given, but is never seen to read."""
        if self.scheme.ours and self.layer.ours:
            return {}
        unread = {}
        watches = not self.scheme.ours or (self.combination.conv is not PygConv and self.layer.keys)
        read = _keys_read(_CacheKey(self._description, self)) if watches else None
        taken = {f"gnn.{key}" for key in self._arguments(self.layer).keys() | self.layer.keys}
        if read is not None and not self.scheme.ours:
            idle = COMMON_KEYS - taken if "gnn._target_" in read else {*COMMON_KEYS, *taken}
            reason = f"{self.scheme.cls.__name__} never reads it"
            unread = dict.fromkeys(sorted({*idle, "gnn._target_"} - read), reason)
        for part in (each for each in (self.layer, self.scheme) if not each.ours):
            keys = self._arguments(part).keys() | part.keys
            names = dropped_arguments(part.cls, keys)
            if read is not None and issubclass(part.cls, Part):
                fields = keys & part.cls.Settings.model_fields.keys()
                names |= {key for key in fields if f"{part.axis}.{key}" not in read}
            own = {f"{part.axis}.{key}" for key in names} - COMMON_KEYS
            unread |= dict.fromkeys(sorted(own), f"{part.cls.__name__} never reads it")
        return unread

    def _run_observed(self, observation: Observation, graphs: Graphs) -> Scheme:
        """Build the model from parts that log what they read, and run it in both modes."""
        model = self._build(graphs.summary, 2, observation)
        place = Placement(torch.device("cpu"), torch.get_default_dtype())
        batcher = self.batcher(graphs, graphs.summary, model, place)
        for training in (True, False):
            model.train(training)(batcher.batch(np.arange(len(graphs)), training))
        if self.policy.cls.plain and "aggregation.subgraph_pool" in observation.read:
            observation.read.add("aggregation.graph_pool")  # it was given as the subgraph's pool
        return model

    @cached_property
    def _declared_unused(self) -> dict[str, str]:
        """The keys that have no effect according to the parts' declarations, with the reasons."""
        given, policy, gnn = self.combination, self.config.policy, self.config.gnn
        reasons = {
            f"{part.axis}.{key}": f"{given.options[part.axis]} has no such setting"
            for part in self.parts
            for key in shipped_keys(part.axis).keys() - part.keys
        }
        if self.scheme.ours:
            reasons |= {f"aggregation.{key}": why for key, why in given.settings.unused().items()}
        taken = {f"{part.axis}.{key}" for part in self.parts if not part.ours for key in part.keys}

        def ignore(condition: object, reason: str, *keys: str) -> None:
            reasons.update({k: reason for k in keys if condition and k not in {*reasons, *taken}})

        policy_name, gnn_name, scheme_name = given.options.values()
        ignore(True, f"{scheme_name} has no use for it", *(f"gnn.{key}" for key in self._ignored))
        rootless, plain = not given.policy.keeps_root, given.policy.plain
        ignore(rootless, f"{policy_name} has no root to measure from", "policy.distances")
        bag_keys = "policy.sample", "policy.votes", "policy.order", "policy.layout"
        ignore(plain, f"{policy_name} makes no subgraphs", *bag_keys, "aggregation.subgraph_pool")
        graph_keys = ["graph_pool"] * (given.order == 1) + ["side_weight"]
        graph_keys += ["subgraph_pool"] * (not (given.policy.node_based or given.policy.paired))
        ignore(
            self._node_level and self.scheme.ours,
            "it does not apply to dataset.level=node",
            *(f"aggregation.{key}" for key in graph_keys),
        )
        ignore(policy.sample == 1, "without policy.sample one pass is enough", "policy.votes")
        ignore(3 not in gnn.sets, f"{gnn_name} has no triples", "gnn.triple_type")
        ignore(gnn.parameters, "gnn.parameters picks the width", "gnn.width")
        ignore(given.conv is PygConv, "a PyG layer reads the features itself", "gnn.common_edges")
        one_width = gnn.has_one_width and self.scheme.ours
        ignore(one_width, "all layers must have one width", "gnn.first_width")
        no_distances = (rootless or not policy.distances) and self.scheme.ours
        ignore(no_distances, "there are no policy.distances", "encoder.distance_width")
        own_table = self.scheme.own("embeds_distances", False)
        ignore(own_table, f"{scheme_name} embeds distances itself", "encoder.distance_width")
        one_layout = self.policy.ours and not self.scheme.cls.layout_matters(given)
        ignore(one_layout, f"{policy_name} keeps every node in either layout", "policy.layout")
        return reasons

    def fitted(self, summary: Summary, num_outputs: int) -> "ModelBuilder":
        """Return a builder with the largest width that stays within `gnn.parameters`, if set."""
        if not (limit := self.config.gnn.parameters):
            return self
        width = widest(lambda each: self._with_width(each).model(summary, num_outputs), limit)
        return self._with_width(width)

    def _with_width(self, width: int) -> "ModelBuilder":
        gnn, encoder = self.config.gnn, self.config.encoder
        sections = {
            "gnn": gnn.model_copy(update={"width": width, "parameters": None}),
            "encoder": encoder.model_copy(
                update={"width": width} if encoder.width == gnn.width else {}
            ),
        }
        return ModelBuilder(self.config.model_copy(update=sections))

    def model(self, summary: Summary, num_outputs: int) -> Scheme:
        """Build a new model for graphs with this summary."""
        if self.config.gnn.parameters:
            return self.fitted(summary, num_outputs).model(summary, num_outputs)
        return self._build(summary, num_outputs)

    def _build(
        self, summary: Summary, num_outputs: int, observation: Observation | None = None
    ) -> Scheme:
        config, given, encoder = self.config, self.combination, self.config.encoder
        inputs = Inputs(
            summary,
            encoder.width,
            xavier=encoder.init == "xavier",
            degrees=not summary.nodes if encoder.degrees is None else encoder.degrees,
            distances=tuple(config.policy.distances if given.policy.keeps_root else ()),
            distance_width=encoder.distance_width,
            marked=bool(given.policy.mark_labels()),
            mark_labels=given.policy.mark_labels() or ("root",),
            order=given.order,
            encodings=tuple(encoder.encodings),
            paired=given.policy.paired,
            plain=given.policy.plain,
            raw=config.dataset.reader == "edges",
            unit_sum=bool(encoder.unit_sum),
            dropout=encoder.dropout or 0.0,
        )
        foreign_layer = {"layer": self.layer.cls} if given.conv is PygConv else {}
        layer, scheme = given.conv, self.scheme.cls
        if observation and not (self.layer.ours or foreign_layer):
            layer = observation.part(layer, "gnn")
        conv: Callable[..., Conv] = partial(layer, **foreign_layer, **self._arguments(self.layer))
        used = {
            key for key in StackSettings.model_fields if f"gnn.{key}" not in self._declared_unused
        }
        arguments = self._arguments(self.scheme)
        if given.policy.plain and "subgraph_pool" in self.scheme.keys:  # its subgraph is its graph
            arguments["subgraph_pool"] = arguments.get("graph_pool", "mean")
        if self._node_level and "side_weight" in self.scheme.keys:  # no subgraph has a label
            arguments["side_weight"] = 0.0
        gnn = BaseGNN(conv=conv, **config.gnn.model_dump(include=used))
        if observation:
            inputs, gnn = observation.inputs(inputs), observation.gnn(gnn)
            scheme = observation.part(scheme, "aggregation")
        model = scheme(inputs, gnn, num_outputs, **arguments)
        if summary.descriptors:
            model.take_descriptors(summary.descriptors, num_outputs)
        return model

    def extraction(self, summary: Summary) -> Extraction:
        policy, given = self.scheme.cls.bag_of(self._policy().for_data(summary)), self.combination
        return Extraction(policy, given.layout == "aligned", given.order)

    def prepared(self, graphs: Graphs, cache_dir: Path | None = None) -> Graphs:
        """Return the graphs with their encodings and whatever else the policy precomputes."""
        threads = torch.get_num_threads()
        kept = self.policy.ours and self.config.dataset.level != "link"
        graphs = self._policy().prepared(graphs, cache_dir if kept else None, threads)
        return encoded(graphs, self.config.encoder.encodings, cache_dir, threads)

    def batcher(
        self,
        graphs: Graphs,
        summary: Summary,
        model: Scheme,
        place: Placement,
        cache_dir: Path | None = None,
    ) -> Batcher:
        policy, engine = self.config.policy, self.config.engine
        local = model.local and (model.follows_edges or not self.policy.cls.plain)
        node_batcher = partial(NodeBatcher, local=local, method=self.method)
        batcher = (node_batcher if self._node_level else Batcher)(
            self.prepared(graphs, cache_dir),
            self.extraction(summary),
            replace(model.needs(), unread=model.unread if self.scheme.ours else ALL_READ),
            place,
            sample=1.0 if self.policy.cls.plain else policy.sample,
            votes=policy.votes,
            **engine.model_dump(include={"share", "memory_gb", "piece_size"}),
        )
        batcher.name_of = partial(graph_name, self.config.dataset, None)
        return batcher

    def class_cache(self, cache_dir: Path) -> Path | None:
        """Return the cache folder for classes and packs, or None if they are not cached.

        A user's policy can change while its name stays, so each version of its code gets its own
        folder. Links are not cached: a fold's classes take hundreds of megabytes, and only seconds
        to find.
        """
        if self.config.dataset.level == "link":
            return None
        bag_of = self.scheme.cls.bag_of
        replaces_policy = not bag_of.__module__.startswith("ngnn.")
        if self.policy.ours and not replaces_policy:
            return cache_dir
        code = policy_code.digest(self._policy(), *[bag_of] * replaces_policy)
        return cache_dir / "policies" / code if code else None

    @property
    def _description(self) -> tuple[Any, ...]:
        """Everything that decides which keys the parts read, including the class objects."""
        sections = self.config.model_dump(include={*AXES, "encoder"})
        dataset = self.config.dataset
        return repr(sections), dataset.level, dataset.reader, *(part.cls for part in self.parts)

    @property
    def _node_level(self) -> bool:
        return self.config.dataset.level == "node"

    @property
    def _ignored(self) -> frozenset[str]:
        return self.scheme.own("ignores", frozenset())

    def _policy(self) -> Policy:
        return self.policy.cls(**self._arguments(self.policy))

    def _arguments(self, part: Choice) -> dict[str, Any]:
        section = getattr(self.config, part.axis)
        given = section.model_dump(include=set(part.keys), exclude_unset=True)
        return given | (section.model_extra or {})


@dataclass(frozen=True)
class _CacheKey:
    description: tuple[Any, ...]
    builder: ModelBuilder = field(compare=False)


@lru_cache(maxsize=1024)
def _keys_read(key: _CacheKey) -> set[str] | None:
    """Return the keys that a model reads. It is cached, since each job asks several times."""
    config = key.builder.config
    usual = config.model_copy(update={"engine": type(config.engine)()})
    return keys_read(ModelBuilder(usual)._run_observed)
