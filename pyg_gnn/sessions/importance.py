"""Which inputs a session model goes by, and how a simple model would do with the same ones."""

from collections import defaultdict
from typing import Any

import numpy as np

from pyg_gnn.data.clicks.graphs import build_graphs
from pyg_gnn.data.clicks.log import ClickLog
from pyg_gnn.data.clicks.measurements import Context, Node
from pyg_gnn.io.table import thinned
from pyg_gnn.sessions.scoring import Scorer
from pyg_gnn.training.metrics import auc

_SHUFFLED_CLICKS, _BASELINE_CLICKS = 30_000, 100_000
_CHUNK_CLICKS = 1 << 18

Group = dict[str, Any]  # for each field of a batch, some of its columns


def added_inputs(scorer: Scorer) -> dict[str, Group]:
    """Where each kind of event, each other column and the earlier visits lie in a batch."""
    groups: dict[str, Group] = defaultdict(lambda: defaultdict(list))
    first = {"features": len(Node), "context": len(Context), "tokens": 0}
    for field, names in scorer.encoder.inputs.names.items():
        for column, name in enumerate(names, first[field]):
            groups[name][field].append(column)
    return groups


def importance(scorer: Scorer, log: ClickLog) -> dict[str, float]:
    """The AUC that is lost when an input is shuffled among a sample of the labelled `log`."""
    graphs = scorer.encoded(build_graphs(_sample(log, _SHUFFLED_CLICKS)))
    rng, clock = np.random.default_rng(0), Context.HOUR_SINE.value
    groups: dict[str, Group] = {
        "the items": {"x": slice(None)},
        "clicks and time on each item": {"features": slice(len(Node))},
        "the session's length and pace": {"context": slice(clock)},
    }
    if graphs["category"].any():
        groups["category"] = {"category": slice(None)}
    if log.time is not None:
        groups["hour and weekday"] = {"context": slice(clock, len(Context))}

    def area(changed: dict[str, np.ndarray]) -> float:
        return auc(graphs["y"], scorer.run(graphs | changed)["score"].numpy())

    lost, before = {}, area({})
    for name, group in (groups | added_inputs(scorer)).items():
        changed = {field: graphs[field].copy() for field in group}
        for field, columns in group.items():
            changed[field][..., columns] = rng.permutation(graphs[field][..., columns])
        lost[name] = before - area(changed)
    return lost


def logistic_baseline(scorer: Scorer, train: ClickLog, log: ClickLog) -> np.ndarray:
    """Scores for `log`, from each session's numbers and the largest of each of its items'."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    def table(part: ClickLog) -> np.ndarray:
        graphs = scorer.encoded(build_graphs(part))
        largest = np.maximum.reduceat(
            graphs["features"].astype(np.float32), graphs["node_ptr"][:-1]
        )
        return np.hstack([graphs["context"], largest])

    train = _sample(train, _BASELINE_CLICKS)
    if (bought := train.fields["bought"]).all() or not bought.any():
        return np.full(len(log.session_ids), bought.mean())
    model = make_pipeline(
        StandardScaler(), LogisticRegression(C=0.05, solver="newton-cholesky", tol=1e-3)
    )
    model.fit(table(train).astype(np.float64), bought)
    return np.concatenate(
        [model.predict_proba(table(part))[:, 1] for part in log.chunks(_CHUNK_CLICKS)]
    )


def _sample(log: ClickLog, clicks: int) -> ClickLog:
    count = len(log.session_ids)
    return log.take(thinned(np.arange(count), max(1, count * clicks // len(log.item))))
