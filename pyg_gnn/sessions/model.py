"""A trained session model, and what one does with it."""

import dataclasses
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from torch.nn import Module

from pyg_gnn.datasets.logs import take_sessions
from pyg_gnn.errors import InputError
from pyg_gnn.io.atomic import atomic_write, refuse_existing
from pyg_gnn.io.click_log import ClickLog
from pyg_gnn.io.events import read_events
from pyg_gnn.io.ids import as_given
from pyg_gnn.io.options import ReadOptions
from pyg_gnn.io.output import table_writer
from pyg_gnn.io.sources import Source
from pyg_gnn.report import draw_session
from pyg_gnn.sessions import explanation
from pyg_gnn.sessions.challenge import Thresholds
from pyg_gnn.sessions.config import SessionConfig
from pyg_gnn.sessions.encoder import Encoder
from pyg_gnn.sessions.network import Shape, build_network
from pyg_gnn.sessions.scores import Scores
from pyg_gnn.sessions.scoring import Columns, Scored, score_log
from pyg_gnn.sessions.splits import live_prefixes, require_both_classes
from pyg_gnn.training.evaluation import join_outputs
from pyg_gnn.training.objective import Metrics
from pyg_gnn.training.run_folder import load_run
from pyg_gnn.training.settings import build, with_reading

_TEXT = pd.StringDtype("pyarrow", na_value=np.nan)  # pandas' `str`


@dataclass(kw_only=True, repr=False)
class SessionModel:
    """What `train` and `load` return. Tables are DataFrames or paths."""

    config: SessionConfig
    network: Module
    encoder: Encoder
    shape: Shape
    thresholds: Thresholds | None  # None if the model does not score items
    metrics: dict[str, Any]  # the run's metrics.json
    notes: dict[str, int] = field(default_factory=dict)  # what the last call read, or did not know

    def predict(self, clicks: Source) -> pd.DataFrame:
        """`session_id` and `score`: the chance that the session buys."""
        return _frame([part.sessions() for part in self._score(self._read(clicks), items=False)])

    def predict_items(self, clicks: Source) -> pd.DataFrame:
        """`session_id`, `item_id` and `score`: the chance of the item, if its session buys."""
        self._require_items()
        return _frame([part.items() for part in self._score(self._read(clicks))])

    def write_predictions(
        self,
        clicks: Source,
        out: str | Path,
        items_out: str | Path | None = None,
        solution_out: str | Path | None = None,
        *,
        overwrite: bool = False,
    ) -> dict[str, int]:
        """Write both tables and the challenge's solution a chunk at a time. Returns `notes`."""
        refuse_existing(out, items_out, solution_out, overwrite=overwrite)
        if items_out or solution_out:
            self._require_items()
        with ExitStack() as stack:
            add_sessions = stack.enter_context(table_writer(out))
            add_items = stack.enter_context(table_writer(items_out)) if items_out else None
            partial = stack.enter_context(atomic_write(solution_out)) if solution_out else None
            solution = stack.enter_context(partial.open("wb")) if partial else None
            for part in self._score(self._read(clicks), items=bool(items_out or solution_out)):
                add_sessions(pa.table(part.sessions()))
                if add_items:
                    add_items(pa.table(part.items()))
                if solution and self.thresholds:
                    solution.write(part.solution(self.thresholds).encode())
        return self.notes

    def evaluate(self, clicks: Source, buys: Source | None = None) -> Metrics:
        """The metrics of training, on other sessions; for a live model, on their prefixes."""
        log = self._checked(read_events(clicks, buys, self.config.read))
        if log.purchases is None:
            raise InputError("The clicks do not say who bought. Give the purchases with --buys.")
        if self.config.live:
            log, _ = live_prefixes(log, np.arange(len(log.session_ids)))
        require_both_classes("sessions", log.purchases.bought, "Evaluate on more of them.")  # type: ignore[union-attr]
        parts = [(part.outputs, np.diff(part.graphs["node_ptr"])) for part in self._score(log)]
        outputs, nodes = zip(*parts, strict=True)
        scores = Scores(
            join_outputs(outputs), np.concatenate(nodes), log, np.arange(len(log.session_ids))
        )
        return scores.metrics(self.thresholds, self.config.live)

    def explain(
        self,
        clicks: Source,
        session: str | int,
        *,
        out: str | Path | None = None,
        overwrite: bool = False,
    ) -> pd.DataFrame:
        """Each item's `clicks`, `score` and `effect`: the session's score less that without it.

        The session's own score is in `attrs["score"]`. `out` is a page that draws all this.
        """
        refuse_existing(out, overwrite=overwrite)
        log = self._read(clicks)
        position = log.session_ids.index(str(session)).as_py()
        if position < 0:
            raise InputError(
                f"The clicks have no session {session!r}; one is {log.session_ids[0]}."
            )
        log = take_sessions(log, np.array([position]))
        (whole,) = self._score(log)
        outputs, items = whole.outputs, whole.graphs["x"].ravel()
        score = float(outputs["score"])
        counts, effect = np.bincount(log.item)[items], np.full(len(items), np.nan)
        if len(items) == 1:  # without its item, all that is known is that there is a session
            effect[0] = score - self.shape.purchase_rate
        else:
            tried = explanation.items_to_try(counts)
            others = self._score(explanation.without_each(log, items[tried]), items=False)
            effect[tried] = score - np.concatenate(
                [part.outputs["score"].numpy() for part in others]
            )
        item_score = outputs["item_score"].numpy() if "item_score" in outputs else np.nan
        names = as_given(log.item_ids.take(items), log.item_type).to_pandas()
        frame = pd.DataFrame(
            {"item_id": names, "clicks": counts, "score": item_score, "effect": effect}
        )
        frame.attrs["score"] = score
        if out is not None:
            draw_session(out, str(session), score, frame, whole.graphs["edge_index"].T.tolist())
        return frame

    def _read(self, clicks: Source) -> ClickLog:
        return self._checked(read_events(clicks, None, self._unlabelled))

    @cached_property
    def _unlabelled(self) -> ReadOptions:
        options = self.config.read
        return dataclasses.replace(options, columns=options.columns | {"label": "none"})

    def _checked(self, log: ClickLog) -> ClickLog:
        if self.shape.needs_time and log.time is None:
            raise InputError(
                "The model was trained with click times, and these clicks have none. Add the "
                "column, or name it with --column time=NAME."
            )
        needs_category = self.config.model == "purchase" and len(self.encoder.categories.ids) > 1
        waived = self.config.read.columns.get("category") == "none"
        if needs_category and not (log.has_category_column or waived):
            raise InputError(
                "The model was trained with categories, and these clicks have none. Name them with "
                "--column category=NAME, or score without them with --column category=none."
            )
        return log

    def _score(self, log: ClickLog, items: bool = True) -> Iterator[Scored]:
        rows = self.encoder.rows(log)
        self.notes = log.notes | {
            "sessions scored": len(log.session_ids),
            "items not seen in training": len(log.item_ids) - int(np.count_nonzero(rows.items)),
            "categories not seen in training": (
                len(log.category_ids) - int(np.count_nonzero(rows.categories))
            ),
        }
        return score_log(self.network, log, rows, items=items)

    def _require_items(self) -> None:
        if self.thresholds is None:
            raise InputError(
                "This model scores sessions only. Train the default model on buys that name items."
            )


def load(run: str | Path, *, device: str = "auto", **settings: Any) -> SessionModel:
    """Open a run folder. Tables are read as in training, unless `read=` says otherwise."""
    saved = load_run(run, "sessions")
    config = build(SessionConfig, with_reading(saved.settings, settings))
    shape, thresholds = Shape(**saved.meta["shape"]), saved.meta["thresholds"]
    return SessionModel(
        config=config,
        network=saved.restore(lambda: build_network(config, shape), device),
        encoder=Encoder.unpack(saved.vocabularies),
        shape=shape,
        thresholds=thresholds and Thresholds(*thresholds),
        metrics=saved.metrics,
    )


def _frame(parts: list[Columns]) -> pd.DataFrame:
    """Column by column: Arrow's conversion of a whole table takes 0.4 ms, however small."""
    columns = {}
    for name, first in parts[0].items():
        pieces = [part[name] for part in parts]
        if isinstance(first, np.ndarray) or pa.types.is_integer(first.type):
            columns[name] = np.concatenate(pieces)
        else:
            columns[name] = _TEXT.__from_arrow__(pa.chunked_array(pieces))
    return pd.DataFrame(columns, copy=False)
