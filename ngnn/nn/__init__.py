"""Base GNNs, aggregation schemes, encoders and heads.

A `Conv` is one message-passing layer. A `Scheme` is a whole model: it encodes the input, runs such
layers on a bag of subgraphs, and pools the result to a prediction.

In a layer's formula, w runs over the neighbours of v. In a scheme's formula, `x[s,v]` is the state
of node v in subgraph s, and C is a layer of the base GNN. Lin is a linear map, BN is batch norm,
Emb is an embedding, E embeds edge features, ‖ concatenates, and ⊙ multiplies elementwise.
"""

from ngnn.nn.attention import Attention
from ngnn.nn.conv import Conv
from ngnn.nn.convs import GAT, GCN, GIN, GINE, PNA, SAGE, EdgeConditioned, GraphConv
from ngnn.nn.dgcnn import MeanGCN
from ngnn.nn.encoder import Encoder, Inputs
from ngnn.nn.features import Edges
from ngnn.nn.ggnn import GGNN
from ngnn.nn.gnn import BaseGNN
from ngnn.nn.nest import Nest
from ngnn.nn.ppgn import PPGN
from ngnn.nn.schemes.base import Output, Scheme
from ngnn.nn.schemes.drop_gnn import DropGNN
from ngnn.nn.schemes.ds import DS
from ngnn.nn.schemes.dss import DSS
from ngnn.nn.schemes.gnn_ak import GNNAK
from ngnn.nn.schemes.hymn import HyMN
from ngnn.nn.schemes.i2 import I2
from ngnn.nn.schemes.id_gnn import IDGNN
from ngnn.nn.schemes.n2 import N2GNN
from ngnn.nn.schemes.nested import Nested, Reconstruction
from ngnn.nn.schemes.reign import ReIGN
from ngnn.nn.schemes.sort_pool import SortPool
from ngnn.nn.schemes.sswl import SSWL
from ngnn.nn.schemes.subgraphormer import Subgraphormer
from ngnn.nn.schemes.sun import SUN
from ngnn.nn.steps import Steps
from ngnn.nn.tuned_convs import GatedGCN, SumGCN

__all__ = [
    "DS", "DSS", "GAT", "GCN", "GGNN", "GIN", "GINE", "GNNAK", "I2", "IDGNN", "N2GNN", "PNA",
    "PPGN", "SAGE", "SSWL", "SUN", "Attention", "BaseGNN", "Conv", "DropGNN", "EdgeConditioned",
    "Edges", "Encoder", "GatedGCN", "GraphConv", "HyMN", "Inputs", "MeanGCN", "Nest", "Nested",
    "Output", "ReIGN", "Reconstruction", "Scheme", "SortPool", "Steps", "Subgraphormer", "SumGCN",
]  # fmt: skip
