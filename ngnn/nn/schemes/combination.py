"""What a scheme is asked to work with, as far as that is known before any data is read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ngnn.bags import Policy
from ngnn.nn.conv import Conv
from ngnn.settings.parts import StackSettings

ROOTED_POLICIES = "use ego, ego_plus, node_marked or identity"


@dataclass(frozen=True)
class Combination:
    settings: Any
    """The scheme's own."""
    policy: type[Policy]
    conv: type[Conv]
    gnn: StackSettings
    layout: str
    order: int
    options: Mapping[str, str]
    """For each group, its option as it is typed, such as `policy=ego`."""
    titles: Mapping[str, str]
    """For each group, what reports call its part."""
    distances: tuple[str, ...] = ()
    level: str = "graph"

    @property
    def has_roots(self) -> bool:
        return self.policy.node_based and (self.policy.keeps_root or self.layout == "aligned")

    def lacks_roots(self, needing: str = "") -> str:
        needing, policy = needing or self.options["aggregation"], self.options["policy"]
        if self.policy.keeps_root:
            return f"{needing} needs one subgraph per node, unlike {policy}; {ROOTED_POLICIES}."
        return f"{needing} needs a root in each subgraph, and {policy} has none; {ROOTED_POLICIES}."

    def lacks_grid(self) -> str:
        return (
            f"{self.options['aggregation']} needs the full grid of copies; "
            "leave policy.layout at aligned."
        )

    def cannot_cross_subgraphs(self) -> str:
        return (
            f"{self.options['aggregation']} passes messages between subgraphs, and "
            f"{self.options['gnn']} cannot; use gin or gine."
        )
