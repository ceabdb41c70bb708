"""Random groupings and relations, drawn from torch's seed and built as those of a batch are."""

from dataclasses import replace

import numpy as np
import torch

from ngnn import ragged
from ngnn.batch.writer import Writer
from tests.helpers import FLOAT64


def _writer():
    writer = Writer(FLOAT64)
    writer.inverses = True
    return writer


def _below(high, count):
    return torch.randint(high, (count,)).numpy()


def lookup(rows, groups):
    return _writer().lookup(_below(groups, rows), rows, groups)


def grouping(rows, groups, weighted=False):
    weight = torch.from_numpy(_below(5, rows) + 1.0) if weighted else None
    return _writer().grouping(_below(groups, rows), rows, groups, weight)


def relation(degrees, inputs, kinds=0, weighted=False):
    ptr, entries = ragged.pointers(np.array(degrees)), sum(degrees)
    weight = _below(5, entries) + 1.0 if weighted else None
    links = _writer().relation("edges", ptr, _below(inputs, entries), len(degrees), inputs, weight)
    return replace(links, edge=lookup(entries, kinds)) if kinds else links
