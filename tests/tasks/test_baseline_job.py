import pytest

from ngnn.launch import checks
from ngnn.runs import records
from scripts import benchmark
from scripts.baseline.cross_validation import cross_validate
from tests.training import toy


@pytest.mark.data
def test_the_benchmarks_plain_script_does_our_job(data_dir, tmp_path):
    """With one batch and no dropout, nothing random tells the two apart."""
    job = [*benchmark.JOB_OVERRIDES.split(), f"data_dir={data_dir}", f"output_dir={tmp_path}"]
    job += ["train.batch_size=200", "aggregation.head=['linear:32',relu]", "precision=float64"]
    job += ["train.epochs=3", "schedule.every=1", "split.only=3", "device=cpu"]
    toy.run(*job)
    [ours] = toy.numbers(records.read(tmp_path / "result.json"))
    [theirs] = cross_validate(checks.compose(job))
    assert {"train_loss", "valid_loss", "test_score", "best_epoch"} <= theirs.keys()
    for key, value in theirs.items():
        assert ours[key] == pytest.approx(value, rel=1e-6), key
