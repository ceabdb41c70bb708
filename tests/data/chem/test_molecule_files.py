import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook
from rdkit import Chem

from ngnn.data import load_new
from ngnn.data.formats import smiles as smiles_reader
from ngnn.data.tabular import table_files
from ngnn.data.tabular.text import read_text
from ngnn.errors import UserError
from ngnn.prediction.table import write_csv

TARGET = "IC50 (µM)"
ROWS = [
    ["smiles", "name", TARGET],
    ["CCO", "Lösung", 4.1],
    ["C[C@H](N)C(=O)O", "m1", None],
    ["F/C=C\\c1cc[nH]c1", "m2", 0.25],
]


def text(rows=ROWS, separator=",", **options):
    file = io.StringIO()
    csv.writer(file, delimiter=separator, **options).writerows(rows)
    return file.getvalue()


def workbook(rows=ROWS):
    book, file = Workbook(), io.BytesIO()
    book.active.append(["SMILES of the May series are on the next sheet"])
    sheet = book.create_sheet("Results")
    for row in [["Assay 7"], [], *rows]:
        sheet.append(row)
    book.save(file)
    return file.getvalue()


def parquet():
    frame = pd.DataFrame(ROWS[1:], columns=ROWS[0]).astype({TARGET: "float32"})
    return frame.set_index("smiles").to_parquet()


def sdf(v3000=False):
    file = io.StringIO()
    with Chem.SDWriter(file) as writer:
        writer.SetForceV3000(v3000)
        for smiles, name, value in ROWS[1:]:
            mol = Chem.MolFromSmiles(smiles)
            mol = Chem.AddHs(mol) if v3000 else mol
            mol.SetProp("_Name", name)
            if value:
                mol.SetProp(TARGET, str(value))
            writer.write(mol)
    return file.getvalue()


def renamed(header):
    return text([[header, *ROWS[0][1:]], *ROWS[1:]])


PUBCHEM = [
    ["PUBCHEM_RESULT_TAG", "PUBCHEM_EXT_DATASOURCE_SMILES", "name", TARGET],
    ["RESULT_TYPE", "", "STRING", "FLOAT"],
    ["RESULT_DESCR", "", "A name", "Half of the effect, at 37 °C"],
    ["RESULT_UNIT", "", "NONE", "MICROMOLAR"],
    ["RESULT_ATTR_CONC_MICROMOL", "", "", "10"],
    *([number, *row] for number, row in enumerate(ROWS[1:], 1)),
]
FILES = {
    "windows.csv": lambda: text().encode("cp1252"),
    "unicode.txt": lambda: text(separator="\t").encode("utf-16"),
    "mac.csv": lambda: text(lineterminator="\r"),
    "packed.CSV.gz": lambda: gzip.compress(text().encode()),
    "book.xlsx": workbook,
    "frame.parquet": parquet,
    "structures.sdf": sdf,
    "windows.sdf.gz": lambda: gzip.compress(sdf(True).replace("\n", "\r\n").encode("cp1252")),
    "spaces.smi": lambda: text(separator=" ").replace("smiles", "SMILES"),
    "spaces.csv": lambda: text(separator=" ").replace("smiles", "#SMILES"),
    "commas.smi": text,
    "chembl.csv": lambda: "Export of SMILES, May\n" + renamed("canonical_smiles"),
    "titled.tsv": lambda: "SMILES of May\n" + renamed("isomeric_smiles").replace(",", "\t"),
    "two_words.csv": lambda: renamed("Canonical SMILES"),
    "structure.csv": lambda: renamed("Structure"),
    "pubchem.csv": lambda: text(PUBCHEM),
    "units.csv": lambda: text([ROWS[0], ["", "", "µM"], *ROWS[1:]]),
    "units.xlsx": lambda: workbook([ROWS[0], ["[-]", "text", "[µM]"], *ROWS[1:]]),
}


@pytest.fixture
def file(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.fixture
def table(load, file):
    def table(name, content, targets=TARGET, **settings):
        return load("smiles", path=file(name, content), targets=targets, **settings)

    return table


@pytest.mark.parametrize("name", FILES)
def test_training_and_prediction_read_each_file_as_the_clean_one(name, table, tmp_path):
    clean, dataset = table("clean.csv", text()), table(name, FILES[name]())
    assert dataset.name == name.partition(".")[0]
    np.testing.assert_equal(dataset.y.ravel(), [4.1, np.nan, 0.25])
    assert list(map(Chem.CanonSmiles, dataset.smiles)) == [Chem.CanonSmiles(r[0]) for r in ROWS[1:]]
    assert dataset.table.column("name").cells == ["Lösung", "m1", "m2"]
    expected, new = (load_new(tmp_path / each, clean.encoding) for each in ("clean.csv", name))
    assert (new.graphs.fingerprint, new.problems) == (expected.graphs.fingerprint, {})
    assert {"name", TARGET} <= {column.name for column in new.other_columns}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("new.smi", 'C1CC bad one\n\nCCO 1,2-"diol"\nOCC\n'),
        ("new.txt", 'CC(=O)F(C)C\tbad one\n\nCCO\t1,2-"diol"\nOCC\n'),
        ("new.csv", 'CC(=O)F(C)C,bad one\n\nCCO,"1,2-""diol"""\nOCC\n'),
    ],
)
def test_a_file_without_a_header_keeps_every_line(name, content, table, file):
    new = load_new(file(name, content), table("clean.csv", text()).encoding)
    assert new.rows.tolist() == [2, 3]
    assert [column.cells for column in new.other_columns] == [["bad one", "", '1,2-"diol"', ""]]


def test_a_bad_record_of_an_sdf_keeps_its_place(table, file):
    first, second, third, _ = sdf().split("$$$$\n")
    records = [first.replace("  2  3  1", "  2  3  3"), second[:90] + "\n", third, ""]
    new = load_new(file("new.sdf", "$$$$\n".join(records)), table("clean.csv", text()).encoding)
    assert (new.rows.tolist(), new.other_columns[0].cells[::2]) == ([2], ["Lösung", "m2"])
    assert "record 1" in new.problems[0] and "valence" in new.problems[0]
    assert "record 2: the structure is empty or damaged" in new.problems[1]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "old_smiles,new_smiles\nCCO,CCN\n", "'old_smiles' and 'new_smiles'. Choose"),
        ("a.csv", "InChI,toxic\nInChI=1S/CH4/h1H4,N\n", "no column 'smiles'.*smiles_column"),
        ("a.smi", "SMILES name y\nCCO 4.1\n", "line 2: 2 cells under 3 headers.*Write NA"),
        ("a.smi", "SMILES name y\nCCO an alcohol 4.1\n", "line 2: 4 cells.*contains a space"),
        ("a.csv", "canonical_smiles,y\n", "no rows below its header"),
        ("a.csv", "canonical_smiles,y\nC1CC,1\n", "line 2: .*not valid"),
        ("a.csv", "smiles,y\n,4.1\nCC,5.2\n", "line 2: .*empty"),
        ("a.csv", "smiles,y\nC1CC,ND\nCC,5.2\n", "line 2: .*not valid"),
        ("a.csv", workbook(), "is not text.*give it that suffix"),
        ("a.csv.gz", gzip.compress(text().encode())[:-9], "not a gzip file, or is damaged"),
        ("a.xlsx", text(), "not an Excel workbook"),
        ("a.xlsx", workbook([["smiles", "y"], ["C", "#DIV/0!"]]), "'Results', row 4: #DIV/0!"),
        ("a.parquet", text(), "not a Parquet file"),
        ("a.sdf", text(), "no structure that can be read"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 10 else "",
)
def test_what_is_ambiguous_or_damaged_is_named(name, content, message, table):
    with pytest.raises(UserError, match=f"(?s){message}"):
        table(name, content, "y")


@pytest.mark.parametrize(
    ("cells", "decimal", "y"),
    [
        (["4.103", "5.013"], ".", [4.103, 5.013]),
        (["4.103", "5.013", "0,5"], ",", [4103, 5013, 0.5]),
        (["4,103", ">1.200"], ",", [4.103, 1200]),
        (["1.234,5", "5.013", "1 000,25"], None, [1234.5, 5013, 1000.25]),
        (["1,234.5", "5.013"], None, [1234.5, 5.013]),
    ],
)
def test_the_decimal_mark(cells, decimal, y, table):
    content = text([["smiles", "y"], *(["CC", cell] for cell in cells)], ";")
    assert table("a.csv", content, "y", decimal=decimal).y.ravel().tolist() == y


def test_a_doubtful_or_contradicted_decimal_mark_names_the_setting(table):
    with pytest.raises(UserError, match=r"line 2: .*'4.103'.*dataset\.decimal=\."):
        table("a.csv", "smiles;y\nCCO;4.103\nCCN;5.013\n", "y")
    with pytest.raises(
        UserError, match=r"line 3: '5.1' .* not a number with ','.*dataset\.decimal"
    ):
        table("a.csv", "smiles;y\nCCO;4,1\nCCN;5.1\n", "y", decimal=",")
    book = workbook([["smiles", "y"], ["CCO", 4.103], ["CCN", "5,1"]])
    assert table("a.xlsx", book, "y", decimal=",").y.ravel().tolist() == [4.103, 5.1]


def test_a_table_of_other_things_with_and_without_a_header(file):
    found = table_files.header_candidates(file("edges.txt", "# Roads\nsource  target\n1 2\n"))
    table = table_files.find_header(found, "source").table()
    assert (table.header, table.rows, table.lines) == (["source", "target"], [["1", "2"]], [3])
    bare = table_files.header_candidates(file("edges.csv", "1;2\n\n2;3\n"))[0].without_header()
    assert (bare.header, bare.rows) == (["column_1", "column_2"], [["1", "2"], ["2", "3"]])


def test_the_account_of_a_table_is_the_same_from_the_cache(table, caplog):
    caplog.set_level("INFO")
    content = (
        "Canonical SMILES,y,units\n,nM,\nCCCN,1.5,nM\nCCCN.Cl,2.5,nM\nC1CC,1,nM\nCCCN.CCCF,>10,nM\n"
        "CF,3,%\n"
    )
    for _ in ("read", "cached"):
        caplog.clear()
        dataset = table("a.csv", content, "y", skip_invalid=True, unit="nM")
        assert caplog.messages[-1].splitlines()[1:] == [
            "  5 rows read, with the molecules in 'Canonical SMILES'",
            "  1 row of units or descriptions skipped",
            "  1 row left out because the molecule cannot be read",
            "  salts: 1, with counter-ions and solvents removed (Cl from 1); mixtures: 1, each "
            "taken as one graph",
            "  labels of 'y' left out: 1 that are not in nM",
            "  repeats: 1 molecule listed more than once, in 2 rows; the labels of 1 disagree. A "
            "split made here keeps each one's rows together.",
            "  'y' holds real values from 1.5 to 2.5, 1 lower bound at 10, 1 of 4 missing",
        ]
        assert (dataset.rows.tolist(), dataset.table.lines) == ([0, 1, 3, 4], [3, 4, 6, 7])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("start", ['"smiles"', "#SMILES", "[Na+]", "°C", "coding: cp1252"])
def test_how_a_text_starts_does_not_decide_its_encoding(start, encoding, file):
    content = f"{start},{TARGET}\n"
    assert read_text(file("mine.csv", content.encode(encoding))) == content


@pytest.mark.parametrize("first", [",ND", "N/A,N/A"])
def test_a_first_row_of_gaps_is_no_row_of_units(first, table, file):
    new = load_new(file("new.csv", f"smiles,y\n{first}\nCCO,1\n"), table("a.csv", text()).encoding)
    assert (new.rows.tolist(), list(new.problems)) == ([1], [0])


def sheets(active, hidden=(), **contents):
    book, file = Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, smiles in contents.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title in hidden else "visible"
        for row in [["smiles", "y"], [smiles, 0.5]] if smiles else [["Read me first"]]:
            sheet.append(row)
    book.active = book[active]
    book.save(file)
    return file.getvalue()


def test_the_active_sheet_is_read_unless_another_is_named(table, tmp_path):
    book = sheets("June", ["Old"], Old="CF", May="CO", June="CN")
    dataset = table("a.xlsx", book, "y")
    assert dataset.smiles.tolist() == ["CN"]
    assert table("a.xlsx", book, "y", sheet="old").smiles.tolist() == ["CF"]
    assert table_files.header_candidates(tmp_path / "a.xlsx", sheet="May")[0].below == [
        ["CO", "0.5"]
    ]
    new = smiles_reader.read_new(tmp_path / "a.xlsx", ["smiles"], dataset.encoding, "May")
    assert new.identifiers == ["CO"]
    with pytest.raises(UserError, match=r"no sheet 'July'.*'Old', 'May', 'June'"):
        table("a.xlsx", book, "y", sheet="July")


def test_beside_a_cover_sheet_only_one_visible_table_is_certain(table):
    contents = {"Cover": None, "May": "CO", "June": "CN"}
    assert table("a.xlsx", sheets("Cover", ["May"], **contents), "y").smiles.tolist() == ["CN"]
    with pytest.raises(UserError, match=r"'May' and sheet 'June'\. Choose one with dataset\.sheet"):
        table("a.xlsx", sheets("Cover", **contents), "y")


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([7, 2, 4]),
        pd.Index(["a", "b", "c"], name="id"),
        pd.RangeIndex(1, 4, name="id"),
        pd.MultiIndex.from_arrays([[1, 1, 2], ["a", "b", "a"]], names=["plate", None]),
    ],
)
def test_a_frame_saved_as_parquet_is_its_csv_twin(index, file):
    frame = pd.DataFrame({"size": [0.1, np.nan, 2.5], "kind": ["x", "y", None]}, index)
    found = table_files.header_candidates(file("a.parquet", frame.to_parquet()))[0].table()
    assert [found.header, *found.rows] == list(csv.reader(io.StringIO(frame.to_csv())))


def test_a_long_id_is_the_same_text_in_a_column_of_floats(file):
    ids = [30_000_000_001, 40_000_000_000, 2**53 - 1]
    frame = pd.DataFrame({"source": ids, "target": np.array(ids, float)})
    found = table_files.header_candidates(file("a.parquet", frame.to_parquet()))[0].table()
    assert found.rows == [[str(number)] * 2 for number in ids]


@pytest.mark.parametrize("note", ["see\r=2*3", "see\n=2*3", "see\r\n@A1"])
def test_a_cell_with_a_line_break_is_written_as_one_cell(note, table, file, tmp_path):
    source = file("new.parquet", pd.DataFrame({"smiles": ["CO"], "note": [note]}).to_parquet())
    (column,) = load_new(source, table("a.csv", text()).encoding).other_columns
    write_csv(tmp_path / "out.csv", [("row", [1]), (column.name, column.cells)])
    with (tmp_path / "out.csv").open(newline="") as written:
        assert list(csv.reader(written)) == [["row", "note"], ["1", note]]


@pytest.mark.parametrize("salt", ["", ".Cl"])
def test_a_racemate_is_read_as_unmarked_from_any_drawing_and_format(salt, table, file):
    drawings = [f"C[C{mark}H](O)/C=C/CN{salt} |&1:1|" for mark in ("@", "@@")]
    records = [Chem.MolToV3KMolBlock(Chem.MolFromSmiles(each)) + "$$$$\n" for each in drawings]
    encoding = table("a.csv", text()).encoding
    expected = load_new([f"CC(O)/C=C/CN{salt}"] * 2, encoding).graphs.fingerprint
    for source in (drawings, file("new.sdf", "".join(records))):
        assert load_new(source, encoding).graphs.fingerprint == expected
    cells, _ = smiles_reader.from_rdkit(list(map(Chem.MolFromSmiles, drawings)))
    assert load_new(cells, encoding).graphs.fingerprint == expected
