"""A layer with a setting that no YAML file has."""

from ngnn.nn import GIN


class Layer(GIN):
    def __init__(self, in_channels, out_channels, edges, own=0):
        super().__init__(in_channels, out_channels, edges)
