"""Random groupings and relations, drawn from torch's seed and built as those of a batch are."""

from dataclasses import replace

import numpy as np
import torch

from ngnn import ragged
from ngnn.batch.transfer import send
from ngnn.batch.writer import Writer
from tests.helpers import FLOAT64


def _written(write):
    writer = Writer(FLOAT64)
    writer.inverses = True
    return send(write(writer), writer, FLOAT64.device)


def _below(high, count):
    return torch.randint(high, (count,)).numpy()


def lookup(rows, groups):
    return _written(lambda writer: writer.lookup(_below(groups, rows), rows, groups))


def grouping(rows, groups, weighted=False):
    weight, index = _below(5, rows) + 1.0 if weighted else None, _below(groups, rows)
    return _written(lambda writer: writer.grouping(index, rows, groups, writer.size(weight, rows)))


def relation(degrees, inputs, kinds=0, weighted=False):
    ptr, entries = ragged.pointers(np.array(degrees)), sum(degrees)
    weight = _below(5, entries) + 1.0 if weighted else None
    links = _written(
        lambda writer: writer.relation(
            "edges", ptr, _below(inputs, entries), len(degrees), inputs, weight
        )
    )
    return replace(links, edge=lookup(entries, kinds)) if kinds else links
