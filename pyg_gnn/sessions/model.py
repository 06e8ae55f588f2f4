"""A trained session model, and what one does with it."""

import dataclasses
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from torch.nn import Module

from pyg_gnn.data.clicks.buy_times import before_purchases
from pyg_gnn.data.clicks.encoder import Encoder, Rows
from pyg_gnn.data.clicks.log import ClickLog, take_sessions
from pyg_gnn.data.clicks.prefixes import prefixes_of
from pyg_gnn.data.clicks.reading import read_events
from pyg_gnn.data_check import Checking, DataCheck
from pyg_gnn.errors import InputError
from pyg_gnn.io.ids import as_given
from pyg_gnn.io.options import ReadOptions
from pyg_gnn.io.output import table_writer
from pyg_gnn.io.times import MINUTE_MS
from pyg_gnn.ops.cpu.cores import sharing_cores
from pyg_gnn.report import draw_session
from pyg_gnn.runs.files import load_run, mixed_files, own_files
from pyg_gnn.runs.settings import build, with_reading
from pyg_gnn.sessions import explanation
from pyg_gnn.sessions.challenge import Thresholds
from pyg_gnn.sessions.checks import check_ids, check_inputs
from pyg_gnn.sessions.config import SessionConfig
from pyg_gnn.sessions.migrations import migrated
from pyg_gnn.sessions.network import Shape, build_network
from pyg_gnn.sessions.scores import Scores
from pyg_gnn.sessions.scoring import Columns, score_log
from pyg_gnn.sessions.seen import SeenSessions
from pyg_gnn.sessions.splits import require_both_classes
from pyg_gnn.storage.atomic import atomic_write, refuse_existing
from pyg_gnn.storage.files import Source, files_of
from pyg_gnn.training.evaluation import join_outputs
from pyg_gnn.training.objective import Metrics

_TEXT = pd.StringDtype("pyarrow", na_value=np.nan)  # pandas' `str`


@dataclass(kw_only=True, repr=False, eq=False)
class SessionModel(Checking):
    """What `train` and `load` return. Tables are DataFrames, paths, patterns, or lists of those."""

    config: SessionConfig
    network: Module
    encoder: Encoder
    shape: Shape
    thresholds: Thresholds | None  # None if the model does not score items
    seen: SeenSessions | None
    stops_at_purchase: bool  # whether scoring leaves out the clicks from a purchase event on
    metrics: dict[str, Any]  # the run's metrics.json
    path: Path | None  # the run folder

    def predict(self, clicks: Source) -> pd.DataFrame:
        """`session_id` and `score`: the chance that the session buys."""
        log, rows = self._read(clicks)
        with _cores_for(log):
            scored = [part.sessions() for part in score_log(self.network, log, rows, items=False)]
        return _frame([*scored, *self._clickless(log)])

    def predict_items(self, clicks: Source) -> pd.DataFrame:
        """`session_id`, `item_id` and `score`: the chance of the item, if its session buys."""
        self._require_items()
        log, rows = self._read(clicks)
        with _cores_for(log):
            return _frame([part.items() for part in score_log(self.network, log, rows)])

    @sharing_cores()
    def write_predictions(
        self,
        clicks: Source,
        out: str | Path,
        items_out: str | Path | None = None,
        solution_out: str | Path | None = None,
        *,
        overwrite: bool = False,
    ) -> dict[str, Any]:
        """Write both tables and the challenge's solution a chunk at a time. Returns `notes`."""
        inputs = [*files_of(clicks), *own_files(self.path)]
        refuse_existing(out, items_out, solution_out, overwrite=overwrite, inputs=inputs)
        if with_items := bool(items_out or solution_out):
            self._require_items()
        log, rows = self._read(clicks)  # before any partial file lies in a folder that is read
        with ExitStack() as stack:
            add_sessions = stack.enter_context(table_writer(out))
            add_items = stack.enter_context(table_writer(items_out)) if items_out else None
            partial = stack.enter_context(atomic_write(solution_out)) if solution_out else None
            solution = stack.enter_context(partial.open("wb")) if partial else None
            for part in score_log(self.network, log, rows, items=with_items):
                add_sessions(pa.table(part.sessions()))
                if add_items:
                    add_items(pa.table(part.items()))
                if solution and self.thresholds:
                    solution.write(part.solution(self.thresholds).encode())
            for columns in self._clickless(log):
                add_sessions(pa.table(columns))
        return self.notes

    @sharing_cores()
    def evaluate(self, clicks: Source, buys: Source | None = None) -> Metrics:
        """The metrics of training, on the sessions that the model was not trained or chosen on.

        If there are no others, it is measured on those, and `seen_in_training` is 1.
        """
        log, rows, check = self._checked(read_events(clicks, buys, self._options), self.config.live)
        if log.purchases is None:
            raise InputError("The clicks do not say who bought. Give the purchases with --buys.")
        covered = log.purchases.covered
        kept = np.ones(len(log.session_ids), bool) if covered is None else covered
        seen = kept & self._seen(log, check)
        if all_seen := bool(seen.any() and (seen == kept).all()):
            check.attention.append(
                "The model was trained or chosen on all of these sessions, so the figures flatter "
                "it. Evaluate on later ones."
            )
        else:
            meaning = "They would flatter it."
            label = "sessions left out as the model was trained or chosen on them"
            check.count(label, seen.sum(), of=len(seen), meaning=meaning)
            kept = kept & ~seen
        check.notes["sessions scored"] = int(kept.sum())
        self._announce(check)
        require_both_classes("sessions", log.purchases.bought[kept], "Evaluate on more of them.")
        scores = self._scores(take_sessions(log, np.flatnonzero(kept)), rows)
        if self.config.live:
            prefixes, parent = prefixes_of(log, np.flatnonzero(kept))
            scores = scores.with_prefixes(self._scores(prefixes, rows), parent)
        return scores.metrics(self.thresholds) | ({"seen_in_training": 1.0} if all_seen else {})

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
        if out is not None:
            inputs = [*files_of(clicks), *own_files(self.path)]
            refuse_existing(out, overwrite=overwrite, inputs=inputs)
        log, rows = self._read(clicks)
        position = log.session_ids.index(str(session)).as_py()
        if position < 0:
            if log.clickless_ids.index(str(session)).as_py() >= 0 or not len(log.session_ids):
                raise InputError(f"The session {session!r} has no click to explain its score by.")
            raise InputError(
                f"The clicks have no session {session!r}; one is {log.session_ids[0]}."
            )
        log = take_sessions(log, np.array([position]))
        (whole,) = score_log(self.network, log, rows)
        outputs, items = whole.outputs, whole.graphs["x"].ravel()
        score = float(outputs["score"])
        counts, effect = np.bincount(log.item)[items], np.full(len(items), np.nan)
        if len(items) == 1:  # without its item, all that is known is that there is a session
            effect[0] = score - self.shape.purchase_rate
        else:
            tried = explanation.items_to_try(counts)
            copies = explanation.without_each(log, items[tried])
            others = score_log(self.network, copies, rows, items=False)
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

    def _read(self, clicks: Source) -> tuple[ClickLog, Rows]:
        """A log to score, and the model's rows for its items and categories."""
        log = read_events(clicks, None, self._unlabelled, scoring=True)
        log, rows, check = self._checked(log, self.stops_at_purchase)
        check.count(
            "sessions without a click that get the shop's purchase rate",
            len(log.clickless_ids),
            of=check.notes["sessions scored"],
            meaning="The model reads only clicks on items.",
        )
        self._announce(check)
        return log, rows

    @cached_property
    def _options(self) -> ReadOptions:
        """One session alone could not show that its times are as rounded as training's were."""
        rounded = self.config.read.rounded_times or self.shape.time_step >= MINUTE_MS
        return dataclasses.replace(self.config.read, rounded_times=rounded)

    @cached_property
    def _unlabelled(self) -> ReadOptions:
        options = self._options
        return dataclasses.replace(options, columns=options.columns | {"label": "none"})

    def _checked(self, log: ClickLog, cut: bool) -> tuple[ClickLog, Rows, DataCheck]:
        check_inputs(log, self.config, self.shape, self.encoder)
        if cut:
            log = before_purchases(log, self.config.read)
        rows = self.encoder.rows(log)
        count = DataCheck({"sessions scored": len(log.session_ids) + len(log.clickless_ids)})
        return log, rows, log.check | count | check_ids(log, rows, self.config, self.encoder)

    def _clickless(self, log: ClickLog) -> list[Columns]:
        if not len(log.clickless_ids):
            return []
        score = np.full(len(log.clickless_ids), self.shape.purchase_rate, np.float32)
        return [{"session_id": as_given(log.clickless_ids, log.session_type), "score": score}]

    def _seen(self, log: ClickLog, check: DataCheck) -> np.ndarray:
        if self.seen is not None:
            return self.seen.among(log)
        check.attention.append(
            "This run does not list the sessions that it was trained on, so any of them among "
            "these flatter it. Runs that are trained now leave them out."
        )
        return np.zeros(len(log.session_ids), bool)

    def _scores(self, log: ClickLog, rows: Rows) -> Scores:
        scored = score_log(self.network, log, rows)
        outputs, nodes = zip(
            *((p.outputs, np.diff(p.graphs["node_ptr"])) for p in scored), strict=True
        )
        positions = np.arange(len(log.session_ids))
        return Scores(join_outputs(outputs), np.concatenate(nodes), log, positions)

    def _require_items(self) -> None:
        if self.thresholds is None:
            raise InputError(
                "This model scores sessions only. Train the default model on buys that name items."
            )


@sharing_cores()
def load(run: str | Path, *, device: str = "auto", **settings: Any) -> SessionModel:
    """Open a run folder. Tables are read as in training, unless `read=` says otherwise."""
    saved = migrated(load_run(run, "sessions"))
    config = build(SessionConfig, with_reading(saved.settings, settings))
    shape, thresholds = Shape(**saved.meta["shape"]), saved.meta["thresholds"]
    encoder = Encoder.unpack(saved.vocabularies)
    if len(encoder.items) != shape.num_items:  # Files of format 1 carry no other mark of their run.
        raise mixed_files(saved.path)
    return SessionModel(
        config=config,
        network=saved.restore(lambda: build_network(config, shape), device),
        encoder=encoder,
        shape=shape,
        thresholds=thresholds and Thresholds(*thresholds),
        seen=SeenSessions.unpack(saved.vocabularies),
        stops_at_purchase=saved.meta["stops_at_purchase"],
        metrics=saved.metrics,
        path=saved.path.absolute(),
    )


def _cores_for(log: ClickLog) -> AbstractContextManager[None]:
    """Watching the cores takes a thread, which would cost more than scoring a few sessions."""
    return sharing_cores() if len(log.item) > 1000 else nullcontext()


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
