"""`task=brec`: train a new model on each pair of graphs, and test whether it tells them apart."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from statistics import mean

from ngnn import data
from ngnn.config.model_builder import ModelBuilder
from ngnn.data import Dataset
from ngnn.errors import UserError
from ngnn.expressivity import pairs
from ngnn.expressivity.paired_test import Outcome, PairRun
from ngnn.ops.cpu.process import keep_freed_memory
from ngnn.reporting.formats import code_span, markdown_grid
from ngnn.runs import identity, records
from ngnn.runs.lab import LabResult, ResultFile, describe, fingerprint
from ngnn.runtime.distributed import Distributed
from ngnn.runtime.runtime import Runtime, threads
from ngnn.settings.root import Config

TIMED_PAIRS = 4

log = logging.getLogger(__name__)


def run(config: Config) -> None:
    _check(config)
    runtime = Runtime.start(config.device, config.precision)
    dataset = data.load(config.dataset, config.data_dir, config.cache_dir)
    chosen = pairs.chosen(config.brec.pairs, dataset, config.dataset)
    file, refusals = ResultFile(config, dataset), {}
    keep_freed_memory()
    processes, alone = runtime.processes, replace(runtime, processes=Distributed())
    if processes.is_main:
        log.info(f"{ModelBuilder(config).method} on {dataset.name}, in {file.folder}")
    done = processes.from_main(_outcomes(file.read()))
    for pair in [pair for pair in chosen if pair not in done][processes.rank :: processes.size]:
        if pair in _outcomes(file.read()):  # another job has run it meanwhile
            continue
        try:
            outcome = PairRun(config, dataset.graphs, pair, alone).run()
        except UserError as error:  # a pair that is too large must not hold up the others
            refusals[pair] = str(error)
            log.warning(f"Pair {pair} was not run: {error}")
            continue
        with file.lock():
            file.write(_result(config, dataset, runtime, _outcomes(file.read()) | {pair: outcome}))
        log.info(
            f"Pair {pair}: {'separated' if outcome.separated else 'not separated'}. "
            f"T² {outcome.statistic:.3g}, control {outcome.control:.3g}, {outcome.seconds:.1f} s"
        )
    refusals = dict(sorted(item for each in processes.from_all(refusals) for item in each.items()))
    if not processes.is_main:
        return
    if result := file.read():
        _print(result)
    if refusals:
        raise UserError(f"Pairs {list(refusals)} were not run. {next(iter(refusals.values()))}")


def is_finished(config: Config, dataset: Dataset, result: LabResult) -> bool:
    """Return whether the result has all this job's pairs. Jobs on other pairs add to it too."""
    return _outcomes(result).keys() >= set(pairs.chosen(config.brec.pairs, dataset, config.dataset))


def seconds(configs: Sequence[Config], dataset: Dataset, runtime: Runtime) -> float:
    """Estimate the remaining time, by timing a step on a few remaining pairs of various sizes."""
    left: list[int] = []
    for config in configs:
        path = identity.run_folder(config, dataset.fingerprint) / records.RESULT_FILE
        done = _outcomes(records.content(path) if path.exists() else {})
        left += set(pairs.chosen(config.brec.pairs, dataset, config.dataset)) - done.keys()
    sizes = dataset.graphs.num_nodes
    left.sort(key=lambda pair: sizes[2 * pair])
    timed = {left[int((i + 0.5) * len(left) / TIMED_PAIRS)] for i in range(TIMED_PAIRS)}
    with threads(1):
        runs = (PairRun(configs[0], dataset.graphs, pair, runtime) for pair in timed)
        return len(left) * mean(run.longest_seconds() for run in runs)


def merge(config: Config, kept: LabResult, result: LabResult) -> LabResult:
    """Combine the pairs of two results of one run, unless they come from different data."""
    if fingerprint(kept) != fingerprint(result):
        return result
    outcomes = _outcomes(kept) | _outcomes(result)
    return result | _tallies(config, result["available"]["total"], outcomes)


def summarise(results: Mapping[Path, LabResult], folder: Path) -> str:
    """Return a Markdown table of each model's best and mean score over its seeds."""
    models: dict[str, dict[int, LabResult]] = {}
    for result in results.values():
        settings = result["settings"]
        models.setdefault(json.dumps(settings | {"seed": 0}), {})[settings["seed"]] = result
    rows = []
    for by_seed in models.values():
        seeds = list(by_seed.values())
        totals = [result["separated"]["total"] for result in seeds]
        run = sorted({result["run"]["total"] for result in seeds})
        failures = sum(len(result["reliability_failures"]) for result in seeds)
        scores = ["void", "void"] if failures else [str(max(totals)), f"{mean(totals):.1f}"]
        span = " to ".join(map(str, sorted({run[0], run[-1]})))
        rows.append([code_span(seeds[0]["method"]), str(len(seeds)), span, *scores])
    grid = markdown_grid(["Model", "Seeds", "Pairs run", "Best", "Mean"], sorted(rows))
    return (
        "Separated pairs. Pairs not run count as not separated; a reliability failure voids a row."
        f"\n\n{grid}"
    )


def _check(config: Config) -> None:
    if config.train.batch_size % 2:
        raise UserError("Both graphs of a pair go in one batch, so train.batch_size must be even.")
    if "monitor" not in config.schedule.unused() and config.schedule.monitor != "train_loss":
        raise UserError("A pair has no validation set; set schedule.monitor=train_loss.")


def _outcomes(result: LabResult) -> dict[int, Outcome]:
    return {int(pair): Outcome(**fields) for pair, fields in result.get("pairs", {}).items()}


def _result(
    config: Config, dataset: Dataset, runtime: Runtime, outcomes: dict[int, Outcome]
) -> LabResult:
    return {
        "method": ModelBuilder(config).method,
        "dataset": describe(dataset, len(dataset.graphs)),
        "environment": runtime.describe(),
        **_tallies(config, pairs.count(dataset, config.dataset), outcomes),
    }


def _tallies(config: Config, total: int, outcomes: dict[int, Outcome]) -> LabResult:
    done = sorted(outcomes)
    separated = [pair for pair in done if outcomes[pair].separated]
    return {
        "complete": len(done) == total,
        "available": pairs.tally(range(total), config.dataset),
        "run": pairs.tally(done, config.dataset),
        "separated": pairs.tally(separated, config.dataset),
        "separated_pairs": separated,
        "reliability_failures": [pair for pair in done if not outcomes[pair].reliable],
        "pairs": {pair: asdict(outcomes[pair]) for pair in done},
    }


def _print(result: LabResult) -> None:
    log.info(f"{'':20}{'separated':>10}{'run':>6}{'pairs':>7}")
    for kind, available in result["available"].items():
        log.info(f"{kind:20}{result['separated'][kind]:10}{result['run'][kind]:6}{available:7}")
    if failures := result["reliability_failures"]:
        log.warning(f"The result is void: pairs {failures} failed the reliability check.")
    else:
        log.info("No pair failed the reliability check.")
