"""The typed encodings must read and write the JSON that released versions stored."""

import json
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from ngnn.data.encoding import FeatureEncoding

FORMATS = Path(__file__).parents[1] / "formats"
ADAPTER = TypeAdapter(FeatureEncoding)


def stored(run):
    return json.loads((FORMATS / run / "run.json").read_bytes())["encoding"]


def test_every_stored_encoding_is_written_back_unchanged():
    encodings = [stored(file.parent) for file in FORMATS.rglob("run.json")]
    assert {each["format"] for each in encodings} == {"smiles", "tu", "edges", "pairs"}
    for each in encodings:
        assert json.loads(ADAPTER.dump_json(ADAPTER.validate_python(each))) == each


@pytest.mark.parametrize(
    ("run", "hashed"),
    [
        ("1/tu/run", '{"node_labels": [[1, 4, 7]], "edge_labels": [[0, 2]]}'),
        (
            "2/released/nodes/run",
            '{"node_columns": {"age": null, "office": ["lima", "oslo"]}, '
            '"edge_columns": {"weight": null}}',
        ),
        ("2/released/molecules/run", "{}"),
    ],
)
def test_the_names_that_run_ids_hash_keep_their_form(run, hashed):
    assert json.dumps(ADAPTER.validate_python(stored(run)).feature_names()) == hashed
