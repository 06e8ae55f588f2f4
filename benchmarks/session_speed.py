"""`recsys-tutorial` on generated sessions: ours beside stock and tuned PyG, in float32.

Stock PyG is the recipe as published. Tuned PyG has every batch collated ahead, outside its time,
and uses fused Adam and no `.item()`. Our time includes shuffling and batching.
"""

import argparse
import itertools
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch_geometric.loader import DataLoader

from benchmarks.harness import hardware, isolated, peak_gb, print_table, seconds
from benchmarks.plain_recipe import PlainTopKNet
from pyg_gnn.datasets import SessionDataset, demo_shop
from pyg_gnn.loaders import SessionLoader
from pyg_gnn.models import TopKNet
from pyg_gnn.training import fit, predict
from pyg_gnn.training.ranks import pick_device


@dataclass(frozen=True)
class Workload:
    sessions: int = 204_800
    batch_size: int = 1024
    items: int = 52_739
    length: float = 1.0
    baseline_steps: int | None = None  # a slow baseline's steps all cost the same

    def dataset(self) -> SessionDataset:
        dataset = SessionDataset(*demo_shop(self.sessions, items=self.items, length=self.length))
        # Spread the items that were clicked over a table of the whole catalogue.
        x = dataset.fields["x"] * (self.items // dataset.num_items)
        return dataset.with_fields(x=x, category=None, features=None, context=None, bought=None)


CORNERS = {
    "batches of 128": Workload(sessions=51_200, batch_size=128, baseline_steps=60),
    "batches of 8,192": Workload(batch_size=8192, baseline_steps=5),
    "sessions 20 times as long": Workload(sessions=10_240, length=20, baseline_steps=3),
    "1,000,000 items": Workload(items=1_000_000, baseline_steps=8),
}
Result = tuple[float, float, float, float]  # training and scoring rates, warm-up, peak memory


def ours(work: Workload, device: str) -> Result:
    torch.manual_seed(0)
    dataset, model = work.dataset(), TopKNet(work.items)
    started = time.perf_counter()
    epoch = fit(model, dataset, epochs=2, batch_size=work.batch_size, device=device)[1]["seconds"]
    warm_up = max(0.0, time.perf_counter() - started - 2 * epoch)
    memory, sizes = peak_gb(), [work.batch_size, *([16_384, 131_072] if device != "cpu" else [])]
    loaders = [SessionLoader(dataset, size).to(device) for size in sizes]
    scoring = min(seconds(lambda x=x: predict(model, x)) for x in loaders for _ in range(2))
    return len(dataset) / epoch, len(dataset) / scoring, warm_up, memory


class Plain:
    """One of the baselines, with its batches."""

    def __init__(self, work: Workload, device: str, variant: str) -> None:
        torch.manual_seed(0)
        dataset, self.model = work.dataset(), PlainTopKNet(work.items).to(device)
        dataset = dataset[: (work.baseline_steps or len(dataset)) * work.batch_size]
        self.device, self.stock, self.sessions = device, variant == "stock PyG", len(dataset)
        if self.stock:
            self.batches: Any = DataLoader(list(dataset), work.batch_size, shuffle=True)
        else:
            self.batches = list(SessionLoader(dataset, work.batch_size, shuffle=True).to(device))
        fused = not self.stock or None
        self.optimizer = torch.optim.Adam(self.model.parameters(), lr=0.005, fused=fused)
        compiled = "compile" in variant
        self.forward = torch.compile(self.model, dynamic=True) if compiled else self.model

    def train(self, steps: int | None = None) -> None:
        for batch in itertools.islice(self._on_device(), steps):
            self.optimizer.zero_grad()
            loss = F.binary_cross_entropy_with_logits(self.forward(batch), batch.y)
            loss.backward()
            self.optimizer.step()
            if self.stock:
                loss.item()

    @torch.no_grad()
    def score(self) -> None:
        self.model.eval()
        torch.cat([*map(self.forward, self._on_device())]).cpu()

    def _on_device(self) -> Iterator[Any]:
        return (batch.to(self.device) if self.stock else batch for batch in self.batches)


def plain(work: Workload, device: str, variant: str) -> Result:
    theirs = Plain(work, device, variant)
    warm_up, training, memory = seconds(lambda: theirs.train(3)), seconds(theirs.train), peak_gb()
    warm_up = max(0.0, warm_up - 3 * training / len(theirs.batches))
    scoring = min(seconds(theirs.score) for _ in range(1 if theirs.stock else 2))
    return theirs.sessions / training, theirs.sessions / scoring, warm_up, memory


def turn_rows(work: Workload, device: str, turns: int = 9) -> Iterator[list[Any]]:
    """In one process, for a few seconds each, so that both sides meet the same machine."""
    theirs = Plain(replace(work, baseline_steps=40), device, "tuned PyG")
    dataset, model, times = work.dataset(), TopKNet(work.items), []
    theirs.train(3)
    settings = {"epochs": turns, "batch_size": work.batch_size, "device": device}
    history = fit(
        model, dataset, callbacks=lambda _: times.append(seconds(theirs.train)), **settings
    )
    training = [(own["seconds"], other) for own, other in zip(history, times, strict=True)]
    loader = SessionLoader(dataset, work.batch_size).to(device)
    scoring = [(seconds(lambda: predict(model, loader)), seconds(theirs.score)) for _ in times]
    for name, pairs in (("training", training), ("scoring", scoring)):
        own, other = (np.array([len(dataset), theirs.sessions]) / np.array(pairs)).T
        yield [name, np.median(own), np.median(other), *np.quantile(own / other, [0.5, 0, 1])]


def main_rows(work: Workload, device: str, rounds: int) -> Iterator[list[Any]]:
    variants = ["tuned PyG", "stock PyG", *(["tuned PyG, compiled"] if device != "cpu" else [])]
    # The sides take turns, so that a machine that slows down for a while slows them all.
    results = [
        [isolated(ours, work, device), *(isolated(plain, work, device, v) for v in variants)]
        for _ in range(rounds)
    ]
    (train, score, *rest), *theirs = np.median(results, axis=0).tolist()
    yield ["pyg-gnn", train, "", score, "", *rest]
    for variant, (their_train, their_score, *rest) in zip(variants, theirs, strict=True):
        yield [variant, their_train, train / their_train, their_score, score / their_score, *rest]


def corner_rows(device: str) -> Iterator[list[Any]]:
    for name, work in CORNERS.items():
        mine, theirs = isolated(ours, work, device), isolated(plain, work, device, "tuned PyG")
        yield [name, mine[0], mine[0] / theirs[0], mine[1], mine[1] / theirs[1]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--sessions", type=int, default=Workload.sessions)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["main", "turns", "corners"])
    args = parser.parse_args()
    device, work = str(pick_device(args.device)), Workload(sessions=args.sessions)
    print(hardware(device))
    if args.only in (None, "main"):
        work.dataset()  # fill the cache outside every measurement
        header = ["", "training/s", "our lead", "scoring/s", "our lead", "warm-up s", "peak GB"]
        print_table(header, main_rows(work, device, args.rounds))
    if args.only in (None, "turns"):
        header = ["in turns", "ours/s", "tuned PyG/s", "median lead", "least", "most"]
        print_table(header, turn_rows(work, device))
    if args.only in (None, "corners"):
        header = ["workload", "training/s", "over tuned PyG", "scoring/s", "over tuned PyG"]
        print_table(header, corner_rows(device))


if __name__ == "__main__":
    main()
