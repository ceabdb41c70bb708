"""The choice of policy, base GNN and settings that a scheme checks before any data is read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ngnn.bags import Policy
from ngnn.nn.conv import Conv
from ngnn.settings.parts import StackSettings

ROOTED_POLICIES = "use ego, ego_plus, node_marked or identity"


@dataclass(frozen=True)
class Combination:
    """The choices that `Scheme.refusals` checks. Its methods build the usual refusal messages."""

    settings: Any
    """The scheme's own settings."""
    policy: type[Policy]
    conv: type[Conv]
    gnn: StackSettings
    layout: str
    order: int
    options: Mapping[str, str]
    """The option of each config group as the user types it, such as `policy=ego`."""
    titles: Mapping[str, str]
    """The name that reports use for the option of each config group."""
    distances: tuple[str, ...] = ()
    level: str = "graph"

    @property
    def has_roots(self) -> bool:
        """True if each node has a subgraph, and that subgraph holds a copy of the node."""
        return self.policy.node_based and (self.policy.keeps_root or self.layout == "aligned")

    def lacks_roots(self, needing: str = "") -> str:
        needing, policy = needing or self.options["aggregation"], self.options["policy"]
        if self.policy.keeps_root:
            return f"{needing} needs one subgraph per node, unlike {policy}; {ROOTED_POLICIES}."
        return f"{needing} needs a root in each subgraph, and {policy} has none; {ROOTED_POLICIES}."

    def lacks_grid(self) -> str:
        return (
            f"{self.options['aggregation']} needs a copy of every node in every subgraph; "
            "leave policy.layout at aligned."
        )

    def cannot_cross_subgraphs(self) -> str:
        return (
            f"{self.options['aggregation']} passes messages between subgraphs, and "
            f"{self.options['gnn']} cannot; use gin or gine."
        )
