"""The job `experiment=ngnn/tu` as a plain PyG script. It takes the same overrides.

The graphs, the folds and the first weights come from ngnn, so that both sides do one job.
"""

import json
import sys
from collections import defaultdict
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch_geometric.loader import DataLoader

from ngnn import data
from ngnn.config.model_builder import ModelBuilder
from ngnn.data import splits
from ngnn.launch.checks import compose
from ngnn.runtime.runtime import Runtime, derive_seed
from ngnn.settings.root import Config
from scripts.baseline.models import in_plain_pyg
from scripts.baseline.subgraphs import ego_bags


def cross_validate(config: Config) -> list[dict[str, Any]]:
    runtime = Runtime.start(config.device, config.precision)
    dataset = data.load(config.dataset, config.data_dir, config.cache_dir)
    policy, num_classes = config.policy, len(dataset.targets[0].classes)
    bags = ego_bags(dataset.graphs, policy.model_dump()["hops"], distances=bool(policy.distances))
    for bag, label in zip(bags, dataset.y, strict=True):
        bag.y = torch.tensor(label).long()
    runs = []
    for fold, split in splits.folds(dataset, config.split).items():
        torch.manual_seed(derive_seed(config.seed, fold))
        ours = runtime.place(ModelBuilder(config).model(dataset.graphs.summary, num_classes))
        loaders = [
            DataLoader([bags[i] for i in ids], config.train.batch_size, shuffle=ids is split.train)
            for ids in (split.train, split.valid, split.test)
        ]
        run, weights = train(in_plain_pyg(ours).to(runtime.device), loaders, config, runtime)
        torch.save(weights, Path(str(config.output_dir), f"fold-{fold}.pt"))
        runs.append({"fold": fold, **run})
    return runs


def train(
    model: nn.Module, loaders: list[DataLoader], config: Config, runtime: Runtime
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the curves, the scores, and the weights with the lowest validation loss."""
    training, validation, test = loaders
    optimizer = torch.optim.Adam(model.parameters(), config.train.lr)
    schedule = torch.optim.lr_scheduler.StepLR(
        optimizer, config.schedule.every, config.schedule.factor
    )
    curves: dict[str, list[float]] = defaultdict(list)
    for epoch in range(config.train.epochs):
        model.train()
        total = 0.0
        for batch in training:
            batch = batch.to(runtime.device)
            optimizer.zero_grad()
            with runtime.autocast():
                loss = nn.functional.cross_entropy(model(batch), batch.y)
            with runtime.products():
                loss.backward()
            optimizer.step()
            total += loss.item() * batch.num_graphs
        schedule.step()
        valid_loss, valid_score = evaluate(model, validation, runtime)
        if epoch == 0 or valid_loss < min(curves["valid_loss"]):
            best, weights = epoch, deepcopy(model.state_dict())
        curves["train_loss"].append(total / len(training.dataset))
        curves["valid_loss"].append(valid_loss)
        curves["valid_score"].append(valid_score)
        curves["test_score"].append(evaluate(model, test, runtime)[1])
    return {"best_epoch": best + 1, "test": curves["test_score"][best], **curves}, weights


@torch.no_grad()
def evaluate(model: nn.Module, loader: DataLoader, runtime: Runtime) -> tuple[float, float]:
    """Return the loss and the accuracy."""
    model.eval()
    loss = correct = 0.0
    for batch in loader:
        batch = batch.to(runtime.device)
        with runtime.autocast():
            logits = model(batch)
            loss += nn.functional.cross_entropy(logits, batch.y, reduction="sum").item()
        correct += (logits.argmax(dim=1) == batch.y).sum().item()
    return loss / len(loader.dataset), correct / len(loader.dataset)


if __name__ == "__main__":
    job = compose(sys.argv[1:])
    if job.output_dir is None:
        sys.exit("Say where the results go, with output_dir=FOLDER.")
    job.output_dir.mkdir(parents=True, exist_ok=True)
    (job.output_dir / "result.json").write_text(json.dumps({"runs": cross_validate(job)}))
