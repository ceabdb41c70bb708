import shutil

from ngnn.runs.completion import unfinished_folds
from ngnn.runs.folder import RunFolder
from ngnn.runs.receipts import RECEIPT_FILE
from tests.training import toy


def test_a_fold_is_finished_only_with_its_scores_and_its_own_intact_files(tmp_path):
    data, folder = toy.write_graphs(tmp_path / "graphs.g6"), RunFolder(tmp_path / "run")
    split = "split.folds=5", "split.only=[0,1,2,3]"
    records = [toy.train(data, folder.path, *split, "train.epochs=1")]
    assert unfinished_folds(None, records, folder) == {4}
    assert unfinished_folds(0, records, folder) == set()

    folder.fold(1).backup.mkdir()
    shutil.copytree(folder.fold(0).path, folder.fold(2).path, dirs_exist_ok=True)
    folder.fold(3).selected.write_bytes(folder.fold(0).selected.read_bytes())
    (folder.fold(0).path / RECEIPT_FILE).unlink()
    assert unfinished_folds(None, records, folder) == {1, 2, 3, 4}
    folder.fold(0).selected.unlink()
    assert unfinished_folds([0], records, folder) == {0}
    assert unfinished_folds(None, records) == {4}
