"""Runs that were stored without receipts are repaired too, and lose nothing by it."""

import shutil
from pathlib import Path

import pytest

from ngnn.runs import records
from tests.formats.test_stored_runs import COMMAND, FORMER_DEFAULTS, SIZES

RESULT = Path("run/result.json")


@pytest.fixture
def repeat(ngnn):
    shutil.copytree(Path(__file__).parent / "1", ".", dirs_exist_ok=True)

    def run():
        code, output = ngnn(*COMMAND, *SIZES[1], *FORMER_DEFAULTS[1], "split.only=[0,1]")
        assert code == 0, output
        return output

    return run


def contents(pattern):
    return {path: path.read_bytes() for path in Path("run").glob(pattern) if path.is_file()}


def test_a_whole_run_keeps_every_byte_and_gains_receipts(repeat):
    before, record = contents("**/*"), records.read(RESULT)
    assert "Nothing is left" in repeat()
    assert before.items() <= contents("**/*").items()

    RESULT.unlink()
    Path("run/run.json").unlink()
    assert "Nothing is left" in repeat()
    assert records.read(RESULT).runs == record.runs
    assert records.load(records.Manifest, Path("run/run.json")).job.run_id == record.run_id


def test_a_zeroed_checkpoint_costs_its_own_fold(repeat):
    others, record, path = (
        contents("fold-[02]/*"),
        records.read(RESULT),
        Path("run/fold-1/selected.pt"),
    )
    content = path.read_bytes()
    path.write_bytes(content[:2000] + bytes(100) + content[2100:])
    output = repeat()
    assert "Repairing fold 1" in output and "Fold 0" not in output
    assert others.items() <= contents("*/*").items()
    first, second = records.read(RESULT).runs
    assert first == record.runs[0]
    assert second.train_loss == pytest.approx(record.runs[1].train_loss, abs=0.01)


def test_weights_whose_scores_are_lost_are_kept(repeat):
    weights = contents("fold-[01]/*.pt")
    RESULT.write_bytes(start := RESULT.read_bytes()[:5000])
    repeat()
    assert [run.fold for run in records.read(RESULT).runs] == [0, 1]
    assert Path("run/result.json.damaged-1").read_bytes() == start
    assert sorted(contents("*/*/*.pt").values()) == sorted(weights.values())
