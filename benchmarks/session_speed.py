"""`recsys-tutorial` on generated sessions: ours beside stock and tuned PyG, in float32.

Stock PyG is the recipe as published. Tuned PyG has every batch collated ahead, outside its time,
and uses fused Adam and no `.item()`. Our time includes shuffling and batching.
"""

import argparse
import time
from collections.abc import Iterator
from dataclasses import dataclass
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


def plain(work: Workload, device: str, variant: str) -> Result:
    torch.manual_seed(0)
    dataset, model = work.dataset(), PlainTopKNet(work.items).to(device)
    dataset = dataset[: (work.baseline_steps or len(dataset)) * work.batch_size]
    stock = variant == "stock PyG"
    if stock:
        batches: Any = DataLoader(list(dataset), work.batch_size, shuffle=True)
    else:
        batches = list(SessionLoader(dataset, work.batch_size, shuffle=True).to(device))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005, fused=not stock or None)
    forward = torch.compile(model, dynamic=True) if "compile" in variant else model

    def train(steps: int | None = None) -> None:
        for _, batch in zip(range(steps or len(batches)), batches, strict=False):
            optimizer.zero_grad()
            batch = batch.to(device) if stock else batch
            loss = F.binary_cross_entropy_with_logits(forward(batch), batch.y)
            loss.backward()
            optimizer.step()
            if stock:
                loss.item()

    @torch.no_grad()
    def score() -> None:
        torch.cat([forward(batch.to(device) if stock else batch) for batch in batches]).cpu()

    warm_up, training, memory = seconds(lambda: train(3)), seconds(train), peak_gb()
    warm_up = max(0.0, warm_up - 3 * training / len(batches))
    model.eval()
    scoring = min(seconds(score) for _ in range(1 if stock else 2))
    return len(dataset) / training, len(dataset) / scoring, warm_up, memory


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
    parser.add_argument("--only", choices=["main", "corners"])
    args = parser.parse_args()
    device, work = str(pick_device(args.device)), Workload(sessions=args.sessions)
    print(hardware(device))
    if args.only != "corners":
        work.dataset()  # fill the cache outside every measurement
        header = ["", "training/s", "our lead", "scoring/s", "our lead", "warm-up s", "peak GB"]
        print_table(header, main_rows(work, device, args.rounds))
    if args.only != "main":
        header = ["workload", "training/s", "over tuned PyG", "scoring/s", "over tuned PyG"]
        print_table(header, corner_rows(device))


if __name__ == "__main__":
    main()
