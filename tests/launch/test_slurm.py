"""Against a stand-in for `sbatch`."""

import json
import os
from pathlib import Path

import pytest

REFUSAL = "sbatch: error: Batch job submission failed: Invalid partition name specified"
REFUSING = f'cp "$1" script.sh; echo "{REFUSAL}" >&2; exit 1'
RUNNING = """
for task in 0 1; do
    SLURM_JOB_ID=7$task SLURM_ARRAY_JOB_ID=70 SLURM_ARRAY_TASK_ID=$task bash <(cat "$1") \\
        >> node.log 2>&1 &
done
sleep 0.2
echo Submitted batch job 70
"""


@pytest.fixture
def submit(ngnn, probe, tmp_path, monkeypatch):
    def submit(sbatch, *overrides):
        srun = 'while [[ $1 != *python* ]]; do shift; done; exec "$@"'
        for name, body in {"sbatch": sbatch, "srun": srun, "sacct": "true"}.items():
            (tmp_path / name).write_text(f"#!/usr/bin/env bash\n{body}\n")
            (tmp_path / name).chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
        return ngnn(*probe, "-m", "task=probe", "seed=1,2", "hydra/launcher=slurm", *overrides)

    return submit


def test_slurm_is_refused_where_there_is_none(ngnn, probe, monkeypatch):
    monkeypatch.setenv("PATH", "")
    code, output = ngnn(*probe, "-m", "task=probe", "seed=1,2", "hydra/launcher=slurm")
    assert code == 1
    assert "no sbatch" in output
    assert not any(Path().iterdir())


@pytest.mark.parametrize(
    ("sbatch", "message"), [(REFUSING, REFUSAL), ("echo Under maintenance", "Under maintenance")]
)
def test_a_refusal_is_given_in_sbatchs_own_words(submit, sbatch, message):
    code, output = submit(sbatch)
    assert code == 1
    assert message in output.partition("error: ")[2]
    assert "carry on" not in output


@pytest.mark.parametrize(
    ("overrides", "asked"),
    [
        ([], "--mem=16GB"),
        (["hydra.launcher.mem_per_cpu=2G"], "--mem-per-cpu=2G"),
        (["+hydra.launcher.additional_parameters.mem=0"], "--mem=0"),
    ],
)
def test_a_job_asks_for_memory_in_one_way(submit, overrides, asked):
    submit(REFUSING, *overrides)
    assert [word for word in Path("script.sh").read_text().split() if "--mem" in word] == [asked]


@pytest.mark.slow
def test_an_array_runs_each_job_on_the_cores_that_it_asked_for(submit, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
    code, output = submit(RUNNING, "hydra.launcher.cpus_per_task=3")
    assert code == 0, output
    results = [json.loads(path.read_text()) for path in Path("runs").glob("*/result.json")]
    assert sorted(result["square"] for result in results) == [1, 4]
    assert {result["threads"]["OMP_NUM_THREADS"] for result in results} == {"3"}
