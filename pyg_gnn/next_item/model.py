"""A trained next-item model, and what one does with it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from pyg_gnn.data.clicks.attributes import read_ids
from pyg_gnn.data.clicks.coarse_times import refuse_coarse_times
from pyg_gnn.data.clicks.encoder import IdVocabulary
from pyg_gnn.data.clicks.item_graph import ItemGraph
from pyg_gnn.data.clicks.log import ClickLog
from pyg_gnn.data.clicks.sequences import Prefixes, Sequences
from pyg_gnn.data.clicks.trained_reading import as_in_training, unlabelled
from pyg_gnn.data.examples import Examples
from pyg_gnn.errors import InputError
from pyg_gnn.io.ids import as_given
from pyg_gnn.io.options import ReadOptions
from pyg_gnn.io.output import STR, as_frame, table_writer
from pyg_gnn.io.table import TEXT, quote
from pyg_gnn.io.times import MINUTE_MS
from pyg_gnn.next_item import explanation
from pyg_gnn.next_item.config import NextItemConfig
from pyg_gnn.next_item.encoder import ItemAttributes, SequenceEncoder
from pyg_gnn.next_item.network import Recommender, session_network
from pyg_gnn.next_item.outcomes import TOP, Outcomes
from pyg_gnn.next_item.reading import examples_of, read_log
from pyg_gnn.next_item.scoring import Ranker
from pyg_gnn.ops.cpu.cores import sharing_cores, sharing_cores_for
from pyg_gnn.runs import Scores, TrainedModel
from pyg_gnn.runs.files import Saved, mixed_files
from pyg_gnn.storage.files import Source, is_empty
from pyg_gnn.storage.tensors import Meta, Tensors, pack_text, unpack_text

MAX_TOP = 10_000
_CHUNK_ROWS = 1 << 20  # of the result
_ENOUGH = 20  # items, for a share of them to mean something


@dataclass(kw_only=True, repr=False, eq=False)
class NextItemModel(TrainedModel):
    """Tables are DataFrames, paths, patterns or lists of those or of dicts."""

    row_keys = ("session_id", "clicks")

    config: NextItemConfig
    network: Recommender
    encoder: SequenceEncoder
    graph: ItemGraph
    inferred: dict[str, Any]  # what the tables of training showed: see `as_in_training`
    _typed_ids: dict[str | None, pa.Array] = field(default_factory=dict)

    def predict(
        self,
        clicks: Source,
        *,
        top: int = TOP,
        exclude_seen: bool = False,
        only: Source | None = None,
    ) -> pd.DataFrame:
        """`session_id`, `rank` from 1, `item_id` and `score`: the chance that the item is next.

        `exclude_seen` leaves out a session's own items, and the table `only` all that it lacks.
        Neither changes a score.
        """
        if is_empty(clicks):
            no_ids = pd.array([], STR)
            columns = {"session_id": no_ids, "rank": np.zeros(0, "i8"), "item_id": no_ids}
            return pd.DataFrame(columns | {"score": np.zeros(0, "f4")})
        return as_frame(self.predict_chunks(clicks, top=top, exclude_seen=exclude_seen, only=only))

    def predict_chunks(
        self,
        clicks: Source,
        *,
        top: int = TOP,
        exclude_seen: bool = False,
        only: Source | None = None,
    ) -> list[dict[str, Any]]:
        """The same as dicts of arrays, which spares one session the time of a DataFrame."""
        log, sequences = self._read(clicks)
        with sharing_cores_for(len(log.item)):
            return list(self._rows(log, sequences, top, exclude_seen, only))

    @sharing_cores()
    def write_predictions(  # type: ignore[override]
        self,
        clicks: Source,
        out: str | Path,
        *,
        top: int = TOP,
        exclude_seen: bool = False,
        only: Source | None = None,
        overwrite: bool = False,
    ) -> dict[str, Any]:
        """Write the rows of `predict` a chunk at a time. Returns `notes`."""
        self._refuse_outputs([out], overwrite, clicks, only)
        chunks = self._rows(*self._read(clicks), top, exclude_seen, only)
        first = next(chunks)  # before a partial file lies among the inputs
        with table_writer(out) as append:
            append(pa.table(first))
            for columns in chunks:
                append(pa.table(columns))
        return self.notes

    def explain(
        self,
        clicks: Source,
        session: str | int,
        item: str | int | None = None,
        *,
        out: str | Path | None = None,
        overwrite: bool = False,
    ) -> pd.DataFrame:
        """Each `click` from 1, its `item_id` and `effect`: `item`'s score less that without it.

        By default `item` is the first of the session's list. `attrs` has its `item_id` and `score`,
        and the `list`. `out` is a page that shows all this.
        """
        self._refuse_outputs([out], overwrite, clicks)
        log, sequences = self._read(clicks)
        if (place := log.session_ids.index(str(session)).as_py()) < 0:
            raise InputError(f"No session with a click has the id {quote(session)}.")
        log, sequences = log.take(np.array([place])), sequences.take(np.array([place]))
        items, scores = (rows[0] for rows in self._ranker.lists(sequences, sequences.whole(), TOP))
        number = items[0] if item is None else self.encoder.numbers(pa.array([str(item)], TEXT))[0]
        if number < 0:
            raise InputError(f"The item {quote(item)} was not in training, so it is never listed.")
        score, effects = explanation.effects(self._ranker, sequences, number)
        columns = {"click": np.arange(len(effects)) + 1}
        columns["item_id"] = log.item_ids.take(log.item)
        if not log.has_itemless_events:
            columns["item_id"] = as_given(columns["item_id"], log.item_type)
        if "event" in log.fields:
            columns["event"] = log.ids["event"].take(log.fields["event"])
        found, ids = as_frame([columns | {"effect": effects}]), self._ids(log)
        listed = dict(zip(ids.take(items).to_pylist(), scores.tolist(), strict=True))
        found.attrs = {"item_id": ids[int(number)].as_py(), "score": score, "list": listed}
        if out is not None:
            explanation.draw(out, str(session), found)
        return found

    def read_examples(self, clicks: Source) -> Examples:
        log = self._checked(clicks)[0]
        return examples_of(log, self.encoder.views)

    def score(self, examples: Examples, rows: np.ndarray) -> Scores:
        return self.score_log(examples.data.take(rows))

    def score_log(self, log: ClickLog) -> Scores:
        """A row for each prefix, with its first item, and the `rank` of the `actual` one."""
        outcomes = Outcomes.of(self.encoder.encode(log), log.item, self.encoder.num_items)
        (start, stop), session = outcomes.prefixes, outcomes.clicks.session
        lists = self._ranker.lists(outcomes.clicks, outcomes.prefixes, TOP)
        ranks, actual = outcomes.ranks(lists.items), log.item_ids.take(log.item[stop])
        columns = {
            "session_id": as_given(log.session_ids, log.session_type).take(session[stop]),
            "clicks": stop - start,
            "item_id": self._ids(log).take(lists.items[:, 0]),
            "score": lists.scores[:, 0],
            "actual": as_given(actual, log.item_type),
            "rank": pa.array(ranks, mask=np.isinf(ranks)).cast(pa.int32()),
        }
        return Scores(outcomes.metrics(lists.items), pa.table(columns), (outcomes, lists.items))

    def compared(self, rows: pd.DataFrame) -> tuple[str, float]:
        return "mrr_20", float((1 / rows["rank"].astype(float)).fillna(0).mean())

    def pack(self) -> tuple[Tensors, Meta]:
        meta = {name: getattr(self.encoder, name) for name in ("kinds", "views", "time_step")}
        tensors = pack_text("item", self.encoder.catalogue.ids) | self.graph.pack()
        return tensors, {"encoder": meta, "inferred": self.inferred}

    @classmethod
    def unpack(cls, config: NextItemConfig, saved: Saved) -> Self:
        catalogue = IdVocabulary(unpack_text("item", saved.vocabularies))
        encoder = SequenceEncoder(catalogue=catalogue, **saved.meta["encoder"])
        numbers, tokens, of_tokens = (
            saved.weights[f"sessions.items.{name}"] for name in ("numbers", "tokens", "of_tokens")
        )
        try:
            graph = ItemGraph.unpack(saved.vocabularies, encoder.num_items)
        except (ValueError, IndexError, RuntimeError) as error:
            raise mixed_files(saved.path) from error
        attributes = ItemAttributes(numbers, tokens, len(of_tokens) - 1)
        network = Recommender(session_network(config, attributes, len(encoder.kinds)))
        known = {"encoder": encoder, "graph": graph, "inferred": saved.meta["inferred"]}
        return cls(config=config, network=network, **known)

    def __post_init__(self) -> None:
        self._ranker = Ranker(self.network, self.graph)  # It reads the weights at its first use.

    @cached_property
    def read_options(self) -> ReadOptions:
        rounded = (self.encoder.time_step or 0) >= MINUTE_MS
        return unlabelled(as_in_training(self.config.read, self.inferred, rounded))

    def _read(self, clicks: Source) -> tuple[ClickLog, Sequences]:
        log, sequences = self._checked(clicks)
        log.check.notes["sessions scored"] = len(log.session_ids) + len(log.clickless_ids)
        if not len(log.item):
            log.check.attention.append(
                "These clicks have no event that the model reads, so they get the popular items."
            )
        self._announce(log.check | self._drift(log.measures, len(log.session_ids)))
        return log, sequences

    def _checked(self, clicks: Source) -> tuple[ClickLog, Sequences]:
        encoder, log = self.encoder, read_log(clicks, self.read_options, self.encoder.kinds)
        needed = {"time": encoder.reads_times, "event": len(encoder.kinds) > 1}
        for role in (role for role in needed.keys() - log.fields.keys() if needed[role]):
            if self.read_options.columns.get(role) != "none":
                raise InputError(
                    f"The model was trained with {role}s, and these clicks have none. Name them "
                    f"with --column {role}=NAME, or do without them with --column {role}=none."
                )
        if encoder.reads_times:
            remedy = "go by the order of the rows with --column time=none"
            refuse_coarse_times(log, encoder.time_step or 0, remedy)
        sequences = encoder.encode(log)
        unknown = (sequences.item < 0) & (log.item >= log.has_itemless_events)
        if len(log.item_ids) >= _ENOUGH and unknown.mean() > 0.95:
            raise InputError(
                "The model knows next to none of these items: it was trained on ones such as "
                f"{quote(encoder.catalogue.ids[0])}, and these are such as "
                f"{quote(log.item_ids[int(log.item[unknown.argmax()])])}. Spell them alike."
            )
        meaning = "They are passed over, and a session with no others gets the popular items."
        notable = len(unknown) * (unknown.sum() > max(len(unknown) / 5, _ENOUGH))
        log.check.count(
            "clicks on items not seen in training", unknown.sum(), of=notable, meaning=meaning
        )
        return log, sequences

    def _rows(
        self, log: ClickLog, clicks: Sequences, top: int, unseen: bool, only: Source | None
    ) -> Iterator[dict[str, Any]]:
        if not 1 <= top <= MAX_TOP:
            raise InputError(f"--top is {top}, expected 1 to {MAX_TOP:,}.")
        allowed, ids = None if only is None else self._allowed(only, log), log.session_ids
        prefixes = clicks.whole()
        if len(log.clickless_ids):
            ids = pa.concat_arrays([ids, log.clickless_ids])
            prefixes = Prefixes(*(np.pad(end, (0, len(log.clickless_ids))) for end in prefixes))
        clicks, prefixes = clicks.only(clicks.item >= 0, prefixes)
        ids, step = as_given(ids, log.session_type), _CHUNK_ROWS // top
        for first in range(0, max(len(ids), 1), step):
            own = prefixes.at(slice(first, first + step))
            lists = self._ranker.lists(clicks, own, top, unseen=unseen, allowed=allowed)
            session, place = found = np.nonzero(lists.items >= 0)
            yield {
                "session_id": ids.take(session + first),
                "rank": place + 1,
                "item_id": self._ids(log).take(lists.items[found]),
                "score": lists.scores[found],
            }

    def _allowed(self, only: Source, log: ClickLog) -> np.ndarray:
        table, _, ids = read_ids(only, "item", self.read_options, replace(log.check, notes={}))
        allowed = np.zeros(self.encoder.num_items + 1, bool)  # The last is for the unknown.
        allowed[self.encoder.numbers(ids)] = True
        if not allowed[:-1].any():
            raise InputError(
                f"The model knows none of the items in {table.mention}, such as {quote(ids[0])}. "
                f"It was trained on ones such as {quote(self.encoder.catalogue.ids[0])}."
            )
        return allowed[:-1]

    def _ids(self, log: ClickLog) -> pa.Array:
        """The catalogue's, in the type of the log's own if they all fit that."""
        if (kind := log.item_type) not in self._typed_ids:
            ids = self.encoder.catalogue.ids
            with suppress(pa.ArrowInvalid):
                ids = typed if (typed := as_given(ids, kind)).cast(TEXT) == ids else ids
            self._typed_ids[kind] = ids
        return self._typed_ids[kind]
