"""From a config to a model and its batcher. A class is given the settings that it names."""

from ngnn.assembly.building import build_batcher, build_extraction, build_model
from ngnn.assembly.checks import check, unused
from ngnn.assembly.naming import method_name
from ngnn.assembly.parts import AXES, classes, foreign_targets

__all__ = [
    "AXES",
    "build_batcher",
    "build_extraction",
    "build_model",
    "check",
    "classes",
    "foreign_targets",
    "method_name",
    "unused",
]
