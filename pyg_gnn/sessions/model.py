"""A trained session model, and what one does with it."""

from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from pyg_gnn.data.clicks.attributes import read_attributes
from pyg_gnn.data.clicks.buy_times import before_purchases
from pyg_gnn.data.clicks.encoder import SessionEncoder
from pyg_gnn.data.clicks.inputs import Inputs
from pyg_gnn.data.clicks.log import ClickLog
from pyg_gnn.data.clicks.prefixes import prefixes_of
from pyg_gnn.data.clicks.reading import read_events
from pyg_gnn.data.clicks.trained_reading import as_in_training, unlabelled
from pyg_gnn.data.examples import Examples
from pyg_gnn.errors import InputError
from pyg_gnn.io.ids import as_given
from pyg_gnn.io.options import ReadOptions
from pyg_gnn.io.output import STR, as_frame, table_writer
from pyg_gnn.io.times import MINUTE_MS
from pyg_gnn.ops.cpu.cores import sharing_cores, sharing_cores_for
from pyg_gnn.runs import Scores, TrainedModel
from pyg_gnn.runs.files import Saved, mixed_files
from pyg_gnn.sessions.challenge import Thresholds
from pyg_gnn.sessions.checks import check_ids, check_inputs, require_both_classes
from pyg_gnn.sessions.config import SessionConfig
from pyg_gnn.sessions.explanation import explain_session
from pyg_gnn.sessions.network import Shape, build_network
from pyg_gnn.sessions.outcomes import Outcomes
from pyg_gnn.sessions.reading import examples_of
from pyg_gnn.sessions.scoring import Result, Scored, Scorer
from pyg_gnn.storage.atomic import atomic_write
from pyg_gnn.storage.files import Source, is_empty
from pyg_gnn.storage.tensors import Meta, Tensors
from pyg_gnn.training.metrics import auc


@dataclass(kw_only=True, repr=False, eq=False)
class SessionModel(TrainedModel):
    """Tables are DataFrames, paths, patterns or lists of those or of dicts.

    `evaluate` takes the buys too. `items` and `users` add to the tables that the model holds.
    """

    row_keys = ("session_id",)

    config: SessionConfig
    encoder: SessionEncoder
    shape: Shape
    stops_at_purchase: bool  # whether scoring leaves out the clicks from a purchase event on
    inferred: dict[str, Any]  # what the tables of training showed: see `as_in_training`
    thresholds: Thresholds | None = None  # None if the model does not score items

    def predict(self, clicks: Source, **tables: Source | None) -> pd.DataFrame:
        """`session_id` and `score`: the chance that the session buys."""
        if is_empty(clicks):
            return _no_rows("session_id")
        return as_frame(self.predict_chunks(clicks, **tables))

    def predict_chunks(self, clicks: Source, **tables: Source | None) -> list[Result]:
        """The same as dicts of arrays, which spares one session the time of a DataFrame."""
        log, scorer = self._read(clicks, **tables)
        with sharing_cores_for(len(log.item)):
            return [*(part.sessions() for part in scorer(log, items=False)), *self._clickless(log)]

    def predict_items(self, clicks: Source, **tables: Source | None) -> pd.DataFrame:
        """`session_id`, `item_id` and `score`: the chance of the item, if its session buys."""
        self._require_items()
        if is_empty(clicks):
            return _no_rows("session_id", "item_id")
        log, scorer = self._read(clicks, **tables)
        with sharing_cores_for(len(log.item)):
            return as_frame([part.of_items().items() for part in scorer(log)])

    @sharing_cores()
    def write_predictions(  # type: ignore[override]
        self,
        clicks: Source,
        out: str | Path,
        items_out: str | Path | None = None,
        solution_out: str | Path | None = None,
        *,
        overwrite: bool = False,
        **tables: Source | None,
    ) -> dict[str, Any]:
        """Write both tables and the challenge's solution a chunk at a time. Returns `notes`."""
        self._refuse_outputs([out, items_out, solution_out], overwrite, clicks, **tables)
        if with_items := bool(items_out or solution_out):
            self._require_items()
        log, scorer = self._read(clicks, **tables)  # before a partial file lies among them
        with ExitStack() as stack:
            add_sessions = stack.enter_context(table_writer(out))
            add_items = stack.enter_context(table_writer(items_out)) if items_out else None
            unfinished = stack.enter_context(atomic_write(solution_out)) if solution_out else None
            solution = stack.enter_context(unfinished.open("wb")) if unfinished else None
            for part in map(Scored.of_items, scorer(log, items=with_items)):
                add_sessions(pa.table(part.sessions()))
                if add_items:
                    add_items(pa.table(part.items()))
                if solution and self.thresholds:
                    solution.write(part.solution(self.thresholds).encode())
            for columns in self._clickless(log):
                add_sessions(pa.table(columns))
        return self.notes

    def explain(
        self,
        clicks: Source,
        session: str | int,
        *,
        out: str | Path | None = None,
        overwrite: bool = False,
        **tables: Source | None,
    ) -> pd.DataFrame:
        """Each item's `clicks`, `score` and `effect`: the session's score less that without it.

        The session's own score is in `attrs["score"]`. `attrs["events"]` lists its events, with the
        score after each, and `attrs["inputs"]` has the effect of each other input. `out` is a page
        that draws all this.
        """
        self._refuse_outputs([out], overwrite, clicks, **tables)
        log, scorer = self._read(clicks, **tables)
        return explain_session(log, str(session), scorer, self.shape.purchase_rate, out)

    def read_examples(self, clicks: Source, buys: Source | None = None, **tables: Any) -> Examples:
        log = read_events(clicks, buys, self.read_options, inputs=self.inputs)
        log, scorer = self._checked(log, self.config.live, tables)
        # A live model has learned nothing of prefixes that are shorter than `min_clicks`.
        long_enough = np.diff(log.click_ptr) >= (self.config.min_clicks if self.config.live else 1)
        log.check.count("sessions left out by min_clicks", (~long_enough).sum())
        examples = examples_of(log, long_enough & log.fields.get("covered", True))
        return replace(examples, data=(log, scorer))

    def score(self, examples: Examples, rows: np.ndarray) -> Scores:
        (whole, scorer), config = examples.data, self.config
        log = whole.take(rows)
        require_both_classes("sessions", log.fields["bought"], "Evaluate on more of them.")
        outcomes = Outcomes.of(log, scorer(log))
        if config.live:
            prefixes, parent = prefixes_of(
                log, np.arange(len(rows)), config.min_clicks, config.seed
            )
            of_prefixes = Outcomes.of(prefixes, scorer(prefixes))
            outcomes = replace(outcomes, prefixes=of_prefixes, parent=parent)
        ids, actual = as_given(log.session_ids, log.session_type), outcomes.labels.astype(np.int64)
        table = pa.table({"session_id": ids, "score": outcomes.score, "actual": actual})
        return Scores(outcomes.metrics(self.thresholds), table, outcomes)

    def fit_thresholds(self, log: ClickLog, scorer: Scorer) -> None:
        """Take those that give the labelled `log` its best RecSys score."""
        challenge = Outcomes.of(log, scorer(log)).challenge
        self.thresholds = challenge.best_thresholds() if challenge else None

    def compared(self, rows: pd.DataFrame) -> tuple[str, float]:
        name = "auc_at_last_click" if self.config.live else "auc"
        return name, auc(rows["actual"].to_numpy() > 0, rows["score"].to_numpy())

    def keep_decisions(self, earlier: Self) -> None:
        self.thresholds = earlier.thresholds

    def summary(self) -> dict[str, Any]:
        return {"thresholds": self.thresholds and self.thresholds._asdict()}

    def pack(self) -> tuple[Tensors, Meta]:
        meta: Meta = {"shape": asdict(self.shape), "thresholds": self.thresholds}
        meta["inferred"] = self.inferred
        return self.encoder.pack(), meta | {"stops_at_purchase": self.stops_at_purchase}

    @classmethod
    def unpack(cls, config: SessionConfig, saved: Saved) -> Self:
        shape, thresholds = Shape(**saved.meta["shape"]), saved.meta["thresholds"]
        encoder = SessionEncoder.unpack(saved.vocabularies)
        if len(encoder.vocabularies["item"]) != shape.num_items:  # Format 1 has no other mark.
            raise mixed_files(saved.path)
        return cls(
            config=config,
            network=build_network(config, shape),
            encoder=encoder,
            shape=shape,
            stops_at_purchase=saved.meta["stops_at_purchase"],
            inferred=saved.meta["inferred"],
            thresholds=thresholds and Thresholds(*thresholds),
        )

    def _read(self, clicks: Source, **tables: Any) -> tuple[ClickLog, Scorer]:
        log = read_events(clicks, None, self._unlabelled, scoring=True, inputs=self.inputs)
        log, scorer = self._checked(log, self.stops_at_purchase, tables)
        count = log.check.notes["sessions scored"] = len(log.session_ids) + len(log.clickless_ids)
        log.check.count(
            "sessions without a click that get the shop's purchase rate",
            len(log.clickless_ids),
            of=count,
            meaning="They have no event that the model reads.",
        )
        self._announce(log.check | self._drift(log.measures, len(log.session_ids)))
        return log, scorer

    @property
    def inputs(self) -> Inputs | None:
        return self.encoder.inputs.to_read if self.config.reads_all else None

    @cached_property
    def read_options(self) -> ReadOptions:
        return as_in_training(self.config.read, self.inferred, self.shape.time_step >= MINUTE_MS)

    @cached_property
    def _unlabelled(self) -> ReadOptions:
        return unlabelled(self.read_options)

    def _checked(self, log: ClickLog, cut: bool, tables: dict[str, Any]) -> tuple[ClickLog, Scorer]:
        check_inputs(log, self.config, self.shape, encoder := self.encoder)
        if cut:
            log = before_purchases(log, self.config.read)
        for name, source in tables.items():
            if source is None:
                continue
            if (known := encoder.inputs.tables.get(role := name.removesuffix("s"))) is None:
                raise InputError(f"The model was trained without {name}, so it takes none.")
            table = read_attributes(
                source, role, self.read_options, log.check, known.encoder.features.columns
            )
            encoder = replace(encoder, inputs=encoder.inputs.with_table(role, table))
        lookups = encoder.lookups(log)
        check = log.check | check_ids(log, lookups, self.config, encoder)
        return replace(log, check=check), Scorer(self.network, encoder, lookups)

    def _clickless(self, log: ClickLog) -> list[Result]:
        if not len(log.clickless_ids):
            return []
        score = np.full(len(log.clickless_ids), self.shape.purchase_rate, np.float32)
        return [{"session_id": as_given(log.clickless_ids, log.session_type), "score": score}]

    def _require_items(self) -> None:
        if self.thresholds is None:
            raise InputError(
                "This model scores sessions only. Train the default model on buys that name items."
            )


def _no_rows(*ids: str) -> pd.DataFrame:
    return pd.DataFrame({name: pd.array([], STR) for name in ids} | {"score": np.zeros(0, "f4")})
