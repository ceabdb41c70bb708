"""A run of release 0.2.0 reads its table again as that release did."""

import numpy as np
import pandas as pd

from ngnn.data import Target, loading
from ngnn.data.encoding import SmilesEncoding
from ngnn.settings.data import DatasetSettings

OLD = SmilesEncoding.model_validate(
    {"format": "smiles", "smiles_column": "smiles", "cip": True, "parent": True}
)
TABLE = pd.DataFrame({"smiles": ["CC", "CO", "CN"], "a": [1.5, 2.5, 3.5], "b": [4.5, 5.5, 6.5]})


def reread(path, **keys):
    settings = DatasetSettings(
        name="smiles", reader="smiles", path=path, targets=["a", "b"], **keys
    )
    targets = Target("a"), Target("b")
    return loading.load_as_trained(settings, path.parent, path.parent, targets, OLD)


def test_one_column_of_units_in_any_letter_case_serves_every_target(tmp_path):
    table = TABLE.assign(units=["nM", "uM", "nm"], b=["4.5", ">5.5", "6.5"])
    table.to_csv(path := tmp_path / "table.csv", index=False)
    dataset = reread(path, unit="NM")
    np.testing.assert_array_equal(dataset.y, [[1.5, 4.5], [np.nan, np.nan], [3.5, 6.5]])
    assert dataset.bounds is None


def test_the_first_sheet_with_molecules_is_read_whichever_is_active(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as writer:
        writer.book.create_sheet("empty")
        TABLE.to_excel(writer, sheet_name="first", index=False)
        TABLE.assign(a=9.5).to_excel(writer, sheet_name="second", index=False)
        writer.book["first"].sheet_state, writer.book.active = "hidden", 2
    np.testing.assert_array_equal(reread(path).y, TABLE[["a", "b"]])
