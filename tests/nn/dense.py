"""The papers' formulas on padded tensors x[graph, subgraph, node], with bags made by networkx.

Only the weights come from our models. Every sum and every batch norm is written out afresh.
"""

import networkx as nx
import torch
from torch import einsum
from torch.nn.functional import elu, one_hot

from scripts.baseline.layers import batch_norm, sequential


def subgraphs(graph, policy):
    if policy == "edge_deleted":
        return [nx.restricted_view(graph, [], [edge]) for edge in graph.edges] or [graph]
    if policy == "node_deleted":
        return [graph.subgraph(set(graph) - {v} or {v}) for v in graph]
    return [nx.ego_graph(graph, v, 2) if policy.startswith("ego") else graph for v in graph]


class Grid:
    def __init__(self, graphs, policy, aligned):
        bags = [subgraphs(graph, policy) for graph in graphs]
        count, size = len(graphs), max(map(len, graphs))
        shape = count, max(size, *map(len, bags)), size
        self.exists, self.hop = torch.zeros(shape, dtype=bool), torch.full(shape, -1)
        self.adjacency = torch.zeros(*shape, size, dtype=torch.float64)
        self.plain = torch.zeros(count, size, size, dtype=torch.float64)
        self.bond = torch.zeros(count, size, size, dtype=int)
        self.atom = torch.zeros(count, size, dtype=int)
        for g, (graph, bag) in enumerate(zip(graphs, bags, strict=True)):
            self.atom[g, : len(graph)] = torch.tensor([graph.nodes[v]["label"] for v in graph])
            for v, w, label in graph.to_directed().edges(data="label"):
                self.plain[g, v, w], self.bond[g, v, w] = 1, label
            for s, subgraph in enumerate(bag):
                self.exists[g, s, list(graph if aligned else subgraph)] = True
                for v, w in subgraph.to_directed().edges:
                    self.adjacency[g, s, v, w] = 1
                if s in subgraph:
                    for v, hops in nx.shortest_path_length(subgraph, s).items():
                        self.hop[g, s, v] = hops
        self.nodes, self.subgraphs = self.exists.any(1), self.exists.any(2)
        self.root = torch.eye(*shape[1:], dtype=bool) & self.exists
        self.x = one_hot(self.atom, 2)[:, None].expand(*shape, 2).double()
        if policy in ("ego_plus", "node_marked"):
            self.x = torch.cat([self.root[..., None], ~self.root[..., None], self.x], dim=-1)
        self.x = self.x * self.exists[..., None]

    def conv(self, gine, x):
        return self._gine(gine, x, self.adjacency, self.bond[:, None], self.exists)

    def plain_conv(self, gine, x, adjacency=None):
        adjacency = self.plain if adjacency is None else adjacency
        return self._gine(gine, x, adjacency, self.bond, self.nodes)

    def vertical_conv(self, gine, x):
        flipped = x.transpose(1, 2), self.plain[:, None], self.bond[:, None], self.exists
        return self._gine(gine, *flipped).transpose(1, 2)

    def _gine(self, gine, x, adjacency, bond, rows):
        messages = (x[..., None, :, :] + gine.edge_embedding.codes.weight[bond]).relu()
        return on(rows, gine.mlp, (1 + gine.eps) * x + (adjacency[..., None] * messages).sum(-2))

    def pool(self, x, over, how):
        """Over the subgraphs (1) or the nodes (2)."""
        if how == "max":
            top = x.masked_fill(~self.exists[..., None], -torch.inf).amax(over)
            return top.where(self.exists.any(over)[..., None], 0)
        counts = self.exists.sum(over).clamp(min=1)[..., None]
        return (x * self.exists[..., None]).sum(over) / (counts if how == "mean" else 1)

    def mean_of_subgraphs(self, h):
        return (h * self.subgraphs[..., None]).sum(1) / self.subgraphs.sum(1, keepdim=True)

    def readout(self, model, x):
        return sequential(model.head)(self.mean_of_subgraphs(self.pool(x, 2, "mean")))


def on(rows, network, x):
    """A row-wise network on the given rows alone, so that only they enter its batch norms."""
    y = (sequential(network) if hasattr(network, "steps") else batch_norm(network))(x[rows])
    return y.new_zeros(*rows.shape, y.shape[1]).index_put((rows,), y)


def diagonal(x):
    return einsum("gssd->gsd", x)


def stack(model, grid, conv=None):
    states = [grid.x]
    for layer, after in zip(model.stack.convs, model.stack.afters, strict=True):
        states.append(on(grid.exists, after, (conv or grid.conv)(layer, states[-1])))
    return states


def nested(model, grid):
    h = grid.pool(stack(model, grid)[-1], 2, "mean")
    if model.outer:
        for conv, after in zip(model.outer.convs, model.outer.afters, strict=True):
            h = on(grid.nodes, after, grid.plain_conv(conv, h))
    return sequential(model.head)(grid.mean_of_subgraphs(h))


def ds(model, grid):
    h = grid.pool(stack(model, grid)[-1], 2, "sum")
    for each, common in zip(model.each, model.common, strict=True):
        h = elu(each(h) + common(grid.mean_of_subgraphs(h))[:, None])
    return sequential(model.head)(grid.mean_of_subgraphs(h))


def id_gnn(model, grid):
    def conv(layer, x):
        roots = grid.adjacency, grid.bond[:, None], grid.root
        return grid.conv(layer.for_all, x) + grid._gine(layer.for_roots, x, *roots)

    return sequential(model.head)(diagonal(stack(model, grid, conv)[-1]).sum(1))


def drop_gnn(model, grid):
    layers = zip(model.head.heads, stack(model, grid), strict=True)
    return sum(sequential(head)(grid.pool(x, 1, "mean").sum(1)) for head, x in layers)


def dss(model, grid):
    x, edges = grid.x, grid.adjacency.sum(1) if model.summed else None
    for within, across in zip(model.within, model.across, strict=True):
        common = grid.plain_conv(across.conv, grid.pool(x, 1, model.node_pool), edges)
        own = on(grid.exists, within.norm, grid.conv(within.conv, x))
        x = (own + on(grid.nodes, across.norm, common)[:, None]).relu()
    return grid.readout(model, x)


def sun(model, grid):
    x, nodes = grid.x, grid.nodes
    for depth, layer in enumerate(model.layers):
        root, row, column = diagonal(x), grid.pool(x, 2, "sum"), grid.pool(x, 1, "mean")
        c2, c4 = (on(nodes, c.norm, grid.plain_conv(c.conv, column)) for c in (layer.c2, layer.c4))
        off = on(grid.exists, layer.u1, x) + on(nodes, layer.u2, root)[:, :, None]
        off = off + (on(nodes, layer.u3, root) + c2)[:, None]
        off = off + on(grid.exists & ~grid.root, layer.norm1, grid.conv(layer.c1, x))
        at_root = on(nodes, layer.u5, root) + c4
        at_root = at_root + on(nodes, layer.norm3, diagonal(grid.conv(layer.c3, x)))
        if layer.u4:
            off = off + on(nodes, layer.u4, row)[:, :, None]
            at_root = at_root + on(nodes, layer.u6, row)
        y = torch.where(grid.root[..., None], at_root[:, :, None], off).relu()
        x = y + (x if depth else model.first_residual(x)) if model.first_residual else y
    return grid.readout(model, x)


def sswl(model, grid):
    cap = model.settings.max_distance
    x = model.entry(grid.x) + model.distance.weight[grid.hop.clamp(max=cap)]  # -1 is the last row
    for layer in model.layers:
        y = grid.conv(layer.along, x) + grid.vertical_conv(layer.across, x)
        if layer.root_map:
            y = y + on(grid.exists, layer.root_map, (1 + layer.eps) * x + diagonal(x)[:, None])
        x = on(grid.exists, layer.norm, y).relu()
    row_sums = grid.pool(x, 2, "sum")[:, :, None].expand_as(x)
    return grid.readout(model, on(grid.exists, model.readout, row_sums))


def gnn_ak(model, grid):
    h = model.entry(one_hot(grid.atom, 2).double())
    for layer in model.layers:
        x, gates = h[:, None].expand(*grid.exists.shape, -1), dict.fromkeys(layer.parts, 1)
        if layer.distance:
            distance = layer.distance.weight[grid.hop]
            x = torch.cat([x, distance], dim=-1)
            gates = {part: sequential(gate)(distance) for part, gate in layer.gates.items()}
        for conv, after in zip(layer.stack.convs, layer.stack.afters, strict=True):
            x = x + on(grid.exists, after, grid.conv(conv, x))
        x = layer.narrow(x)
        parts = [diagonal(x * gates["centroid"])]
        for part, transform in layer.transforms.items():
            y = on(grid.exists, transform, x) * gates[part]
            parts.append(grid.pool(y, 2 if part == "subgraph" else 1, layer.pool))
        h = h + on(grid.nodes, layer.finish, sum(parts) if layer.add else torch.cat(parts, dim=-1))
    return sequential(model.head)((h * grid.nodes[..., None]).sum(1))


def reign_term(name, grid, x):
    horizontal = einsum("gsvw,gswd->gsvd", grid.adjacency, x)
    vertical = einsum("gsu,guvd->gsvd", grid.plain, x)
    return {
        "I": x,
        "T": x.transpose(1, 2),
        "Rs": diagonal(x)[:, :, None],
        "Rv": diagonal(x)[:, None],
        "HL": horizontal,
        "VL": vertical,
        "HL_T": horizontal.transpose(1, 2),
        "VL_T": vertical.transpose(1, 2),
        "HG": x.sum(2)[:, :, None],
        "VG": x.sum(1)[:, None],
        "HG_T": x.sum(2)[:, None],
        "VG_T": x.sum(1)[:, :, None],
        "VGL": einsum("gvw,guwd->gvd", grid.plain, x)[:, None],
        "DL": einsum("gvw,gwwd->gvd", grid.plain, x)[:, None],
        "DG": einsum("gwwd->gd", x)[:, None, None],
        "AG": x.sum((1, 2))[:, None, None],
    }[name]


def reign(model, grid, terms):
    x = grid.x
    rows = {"all": grid.exists, "diagonal": grid.root, "off_diagonal": grid.exists & ~grid.root}
    for branches, after in zip(model.layers, model.afters, strict=True):
        y = sum(
            sequential(branch.map)(reign_term(term["term"], grid, x))
            * rows[term.get("target", "all")][..., None]
            for branch, term in zip(branches, terms, strict=True)
        )
        x = on(grid.exists, after, y)
    return grid.readout(model, x)
