import gc
import os
import sys
from pathlib import Path

import pytest
import torch

# Read before any test runs: `isolated` hides the variable from tests that do not ask for data.
DATA_DIR = os.environ.get("NGNN_DATA_DIR") and Path(os.environ["NGNN_DATA_DIR"]).resolve()

# Without a GPU its kernels are interpreted. Triton reads this when it is first imported.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

# With torch and PyG loaded, every full collection walks a million objects.
gc.set_threshold(50_000)


def pytest_runtest_setup(item):
    if item.get_closest_marker("data") and not DATA_DIR:
        pytest.skip("set NGNN_DATA_DIR to a folder with the published data sets")
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    """Keep the tests away from the user's data, cache and W&B account."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NGNN_DATA_DIR", str(tmp_path_factory.mktemp("data")))
        patch.setenv("NGNN_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("WANDB_MODE", "offline")
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        yield


@pytest.fixture(autouse=True)
def only_data_at_hand(request, monkeypatch):
    """A test on a published set that the folder lacks is skipped, rather than downloading it."""
    if request.node.get_closest_marker("data"):
        monkeypatch.setattr(
            "ngnn.data.benchmarks.download._download",
            lambda url, path: pytest.skip(f"NGNN_DATA_DIR lacks {url}"),
        )


@pytest.fixture(autouse=True)
def no_pdf_figures(monkeypatch):
    """Drawing takes most of a report's time, so only the tests that override this fixture draw."""
    monkeypatch.setattr("ngnn.reporting.pdf_figures.drawings_of", lambda boards: {})


@pytest.fixture(scope="session")
def data_dir():
    """The published data sets, for tests marked `data`."""
    if not DATA_DIR:
        pytest.skip("set NGNN_DATA_DIR to a folder with the published data sets")
    return DATA_DIR


@pytest.fixture(scope="session")
def graphs(tmp_path_factory):
    """A graph6 file of sparse and dense graphs."""
    from tests.training import toy

    return toy.write_graphs(tmp_path_factory.mktemp("toy") / "toy.g6")


@pytest.fixture
def ngnn(tmp_path, monkeypatch, capsys):
    """Run the command in this process, in an empty folder. Gives its exit code and its output."""
    from ngnn import cli

    work = tmp_path / "work"
    work.mkdir()
    monkeypatch.chdir(work)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["ngnn", *map(str, arguments)])
        try:
            cli.main()
            code = 0
        except SystemExit as stop:
            code = stop.code
        return code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def probe(monkeypatch):
    """Arguments that add the task and the tables in tests/launch/probe, which train nothing."""
    folder = Path(__file__).parent / "launch"
    monkeypatch.syspath_prepend(folder)
    return ["--config-dir", folder / "probe", "device=cpu"]
