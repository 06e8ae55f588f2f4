"""All the GPU tests and GPU targets, as one table, in under ten minutes.

python -m benchmarks.gpu

Each job has a process and a time limit of its own, so one that fails or hangs costs only its rows.
All data is generated but Cora, which is looked up under $PYG_GNN_DATA.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch

from benchmarks import fused_models, node_layers, node_sampling, session_speed
from benchmarks.harness import hardware, print_table
from pyg_gnn import sessions
from pyg_gnn.datasets import demo_shop
from pyg_gnn.training.ranks import pick_device

Figures = dict[str, float]
FULL_SIZE = 9_249_729  # the sessions of YooChoose
TESTS = ["-m", "pytest", "-q", "-k", "(gpu or cuda or triton) and not simulat"]  # by mark or name


class Target(NamedTuple):
    name: str
    goal: float
    measure: Callable[[Figures], float]
    at_most: bool = False


def lead_over_pyg(figures: Figures) -> float:
    return figures["training"] / max(figures["tuned"], figures["compiled"])


TARGETS = [
    Target("`recsys-tutorial`, training sessions a second", 2_000_000, lambda f: f["training"]),
    Target("The same, times the faster of tuned and compiled PyG", 20, lead_over_pyg),
    Target("`recsys-tutorial`, scored sessions a second", 15_000_000, lambda f: f["scoring"]),
    Target("A `cora-gcn` epoch, times PyG's example", 10, lambda f: f["cora"]),
    Target("Sampled training, seed nodes a second", 1_000_000, lambda f: f["sampled"]),
    Target("A full-size session epoch, seconds", 4, lambda f: f["epoch"], at_most=True),
    *(Target(f"{name}, times PyG's", 3, lambda f, n=name: f[n]) for name in node_layers.LAYERS),
    *(
        Target(f"`accelerate` on `{name}`, times PyG's", 3, lambda f, n=name: f[f"fused {n}"])
        for name in fused_models.MODELS
    ),
]


def _tutorial_workload(scale: float) -> session_speed.Workload:
    return session_speed.Workload(sessions=int(1_000_000 * scale), baseline_steps=100)


def tutorial(device: str, scale: float) -> Figures:
    training, scoring, *_ = session_speed.ours(work := _tutorial_workload(scale), device)
    tuned = session_speed.plain(work, device, "tuned PyG")[0]
    return {"training": training, "scoring": scoring, "tuned": tuned}


def compiled(device: str, scale: float) -> Figures:
    work = _tutorial_workload(scale)
    return {"compiled": session_speed.plain(work, device, "tuned PyG, compiled")[0]}


def cora(device: str, scale: float) -> Figures:
    return {"cora": node_layers.plain_epoch(device, False)[0] / node_layers.our_epoch(device)[0]}


def sampled(device: str, scale: float) -> Figures:
    graph = node_sampling.tensors(nodes=int(1_000_000 * scale))
    return {"sampled": node_sampling.train(graph, torch.device(device), 600, "mean")}


def layers(device: str, scale: float) -> Figures:
    def seconds(name: str, side: int) -> float:
        return node_layers.layer_step(name, side, device, int(node_layers.NODES * scale))[0]

    return {name: seconds(name, 1) / seconds(name, 0) for name in node_layers.LAYERS}


def accelerated(device: str, scale: float) -> Figures:
    def seconds(name: str, form: str) -> float:
        return fused_models.training_step(name, form, device, int(60_000 * scale))[0]

    models = fused_models.MODELS
    return {f"fused {n}": seconds(n, "edge_index") / seconds(n, "fused") for n in models}


def epoch(device: str, scale: float) -> Figures:
    model = sessions.train(*demo_shop(int(FULL_SIZE * scale)), epochs=2, device=device)
    return {"epoch": model.metrics["history"][-1]["seconds"]}


# The seconds that each job is sure to get. What one leaves, the next ones may use.
JOBS = {tutorial: 60, cora: 30, sampled: 40, layers: 30, accelerated: 40, epoch: 160, compiled: 80}
TEST_SECONDS = 140


def run(words: list[str], deadline: float) -> tuple[bool, str]:
    """Whether `python WORDS` succeeded in time, and the last line that it printed."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    root = Path(__file__).parents[1]
    with subprocess.Popen(
        [sys.executable, *words], cwd=root, start_new_session=True, **pipes
    ) as job:
        try:
            out, errors = job.communicate(timeout=max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            os.killpg(job.pid, signal.SIGKILL)
            return False, "out of time"
    if job.returncode:
        print(out[-6000:], errors[-3000:], sep="\n", file=sys.stderr)
    return not job.returncode, (out.strip() or errors.strip()).rpartition("\n")[2]


def rows(device: str, scale: float) -> Iterator[list[Any]]:
    deadline, figures = time.monotonic() + TEST_SECONDS, {}
    passed, summary = run(TESTS, deadline)
    yield ["GPU tests", summary, "all pass", "met" if passed else "MISSED"]
    for job, seconds in JOBS.items():
        words = ["-m", "benchmarks.gpu", f"--job={job.__name__}", f"--device={device}"]
        finished, line = run([*words, f"--scale={scale}"], deadline := deadline + seconds)
        if finished:
            figures |= json.loads(line)
        else:
            yield [f"The job `{job.__name__}`", line, "", "FAILED"]
    for target in TARGETS:
        try:
            value = target.measure(figures)
        except KeyError:
            yield [target.name, "not measured", target.goal, "MISSED"]
            continue
        met = value <= target.goal if target.at_most else value >= target.goal
        yield [target.name, value, target.goal, "met" if met else "MISSED"]


def main() -> None:
    jobs = {job.__name__: job for job in JOBS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--scale", type=float, default=1.0, help="shrinks the data, for a trial")
    parser.add_argument("--job", choices=jobs, help="run just this, and print its figures")
    args = parser.parse_args()
    device = str(pick_device(args.device))
    if args.job:
        print(json.dumps(jobs[args.job](device, args.scale)))
        return
    print(hardware(device) + ("" if args.scale == 1 else f", at {args.scale:g} of the full sizes"))
    print_table(["", "measured", "target", ""], rows(device, args.scale))


if __name__ == "__main__":
    main()
