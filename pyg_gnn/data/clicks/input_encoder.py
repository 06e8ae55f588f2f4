"""From a log's events, columns and users, and from tables of attributes, to a network's inputs.

Numbers become further columns of `features` and `context`. Text becomes `tokens`.
"""

import json
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from pyg_gnn.data.clicks.history import FAMILIARITY, History, Past
from pyg_gnn.data.clicks.inputs import Inputs, as_codes
from pyg_gnn.data.clicks.log import ClickLog
from pyg_gnn.data.features.columns import Columns, dense
from pyg_gnn.data.features.compact import CompactEncoder
from pyg_gnn.data.features.encoder import FeatureEncoder
from pyg_gnn.data.features.reading import TrainedColumns
from pyg_gnn.data.hashing import hashes
from pyg_gnn.errors import InputError
from pyg_gnn.io.ids import NO_IDS
from pyg_gnn.io.roles import simplify
from pyg_gnn.io.table import quote
from pyg_gnn.storage.tensors import Tensors, pack_text, unpack_text

RAW_FIELDS = ("user", "numbers", "texts", "history", "familiarity", "event_counts", "last_events")
EARLIER_VISITS = "earlier visits"
Graphs = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class Attributes:
    """A table of items or users, encoded. Its last row stands for any that it does not list."""

    encoder: CompactEncoder
    keys: np.ndarray  # [n] hashes of the ids, in order
    numbers: np.ndarray  # [n + 1, columns]
    tokens: np.ndarray  # [n + 1, slots]

    @classmethod
    def of(cls, encoder: CompactEncoder, table: Columns) -> Self:
        wanted, keys = encoder.features.columns, hashes(table.ids)
        table = table.spelled_as({*wanted.numbers, *wanted.texts})
        table.require(list(wanted.numbers), list(wanted.texts), None)
        order, names = keys.argsort(), table.number_names or []
        numbers = dense(table.numbers)[order][:, [names.index(name) for name in wanted.numbers]]
        numbers = np.vstack([numbers, np.full((1, numbers.shape[1]), np.nan, np.float32)])
        tokens = [np.zeros((len(numbers), 0), np.int32)]
        for column, name in enumerate(wanted.texts):
            values, codes = as_codes(table.texts[name])
            tokens.append(encoder.tokens(column, values)[np.append(codes[order], -1)])
        return cls(encoder, keys[order], encoder.numbers(numbers), np.hstack(tokens))

    def updated(self, table: Columns) -> "Attributes":
        """With the rows of a newer `table` added, or in place of its own."""
        new = self.of(self.encoder, table)
        keys, rows = np.unique(np.concatenate([new.keys, self.keys]), return_index=True)
        joined = (
            np.vstack([getattr(new, n)[:-1], getattr(self, n)]) for n in ("numbers", "tokens")
        )
        return Attributes(self.encoder, keys, *(array[np.append(rows, -1)] for array in joined))

    def grown(self, sample: Columns, least: int) -> "Attributes":
        """With tokens for the new values of `sample`. Its own rows mean what they meant."""
        encoder = self.encoder.grown(sample, least)
        renumbered = _token_numbers(self.encoder.token_values, encoder.token_values)
        # A column of a few words gains slots with its words.
        before, now = self.encoder.token_names, encoder.token_names
        slots = [now.index(name) + slot - before.index(name) for slot, name in enumerate(before)]
        tokens = np.zeros((len(self.tokens), len(now)), np.int32)
        tokens[:, slots] = renumbered[self.tokens]
        return replace(self, encoder=encoder, tokens=tokens)

    def rows(self, ids: pa.Array) -> np.ndarray:
        """[ids + 1] the last is for no id."""
        rows = self._rows(ids)
        for respelled in (pc.ascii_upper, pc.ascii_lower):  # Another export may differ in case.
            if (rows < 0).any():
                rows = np.where(rows < 0, self._rows(respelled(ids)), rows)
        return np.append(rows, -1)

    def _rows(self, ids: pa.Array) -> np.ndarray:
        keys = hashes(ids)
        place = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[place] == keys, place, -1)


class InputLookups(NamedTuple):
    """Where the model finds its inputs in one log."""

    kinds: np.ndarray  # [the log's + 1, the model's] one-hot
    numbers: list[int]  # for each of the model's, the log's column or -1
    texts: list[tuple[int, np.ndarray]]  # the same, with the tokens of each value
    rows: dict[str, np.ndarray]  # of the log's items and users in their tables


@dataclass(frozen=True, kw_only=True)
class InputEncoder:
    """With no arguments, it adds nothing to the clicks.

    Attributes:
        events: The kinds of event, as `simplify` spells them, the commonest first.
        optional: The log's columns that were mostly empty, and so may be absent.
        left_out: Those that came to give the answer away in a later week. They count as empty.
        tables: Those of the roles "item" and "user".
    """

    events: list[str] = field(default_factory=list)
    columns: CompactEncoder | None = None
    optional: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    tables: dict[str, Attributes] = field(default_factory=dict)
    past: Past | None = None

    @cached_property
    def to_read(self) -> Inputs:
        """What the reader must find in a log."""
        columns = self.columns.features.columns if self.columns else TrainedColumns()
        users = self.past is not None or "user" in self.tables
        optional = self.optional + self.left_out
        return Inputs(
            events=self.events, columns=columns, optional=optional, users=users, past=self.past
        )

    @cached_property
    def names(self) -> dict[str, list[str]]:
        """The input behind each added column of `features` and `context`, and each of `tokens`."""
        kinds = [f"event: {name}" for name in self._counted]
        names = {
            "features": kinds,
            "context": kinds + ["the last two events"] * 2 * len(kinds),
            "tokens": [],
        }
        if self.past:
            names["features"] = names["features"] + [EARLIER_VISITS] * FAMILIARITY
            names["context"] += [EARLIER_VISITS] * len(History)
        for role, encoder in self._encoders.items():
            prefix = "" if role == "log" else f"{role}: "
            level = "context" if role == "user" else "features"
            names[level] = names[level] + [prefix + name for name in encoder.number_names]
            names["tokens"] += [prefix + name for name in encoder.token_names]
        return names

    @property
    def num_tokens(self) -> int:
        return sum(encoder.num_tokens for encoder in self._encoders.values())

    def tokens_in(self, earlier: "InputEncoder") -> np.ndarray:
        """[num_tokens + 1] the number that each token had in `earlier`. Zero if it is new."""
        return _token_numbers(self._token_values, earlier._token_values)

    def lookups(self, log: ClickLog) -> InputLookups:
        """A click of a new name, or of none, is of the commonest kind."""
        place = [self.events.index(name) if name in self.events else 0 for name in kinds_of(log)]
        kinds = np.eye(len(self._counted) + 1, len(self._counted), dtype=np.float32)[
            [*place, -1] if self._counted else [0]
        ]
        left_out = set(map(simplify, self.left_out))
        numbers, texts = (
            [None if name in left_out else name for name in map(simplify, names)]
            for names in (log.number_names, log.text_names)
        )
        wanted, tokens = self.to_read.columns or TrainedColumns(), []
        for name in (name for name in wanted.numbers if simplify(name) in texts):
            raise InputError(
                f"The column {quote(name)} held numbers in training, and holds text here."
            )
        for k, name in enumerate(wanted.texts):
            column = _index(texts, name)
            values = log.ids[f"text.{log.text_names[column]}"] if column >= 0 else NO_IDS
            tokens.append((column, self._encoders["log"].tokens(k, values)))
        rows = {role: table.rows(log.ids.get(role, NO_IDS)) for role, table in self.tables.items()}
        return InputLookups(kinds, [_index(numbers, name) for name in wanted.numbers], tokens, rows)

    def encode(self, graphs: Graphs, lookups: InputLookups) -> dict[str, Any]:
        """The fields that change. The raw ones become None."""
        encoded: dict[str, Any] = dict.fromkeys(name for name in RAW_FIELDS if name in graphs)
        if not any(self.names.values()):
            return encoded
        ptr, nodes = graphs["node_ptr"], len(graphs["x"])
        features, context, tokens = [graphs["features"]], [graphs["context"]], []
        if self._counted:
            own, whole = self._count_events(graphs, lookups.kinds)
            features, context = features + own, context + whole
        if self.past:
            features.append(_LOG1P[graphs.get("familiarity", np.zeros((nodes, FAMILIARITY), "u1"))])
            context.append(graphs.get("history", np.zeros((len(ptr) - 1, len(History)), "f2")))
        if self.columns:
            numbers = np.full((nodes, len(lookups.numbers)), np.nan, np.float32)
            for k, column in enumerate(lookups.numbers):
                numbers[:, k] = graphs["numbers"][:, column] if column >= 0 else np.nan
            features.append(self.columns.numbers(numbers))
            tokens += [
                [
                    t[graphs["texts"][:, c] if c >= 0 else np.full(nodes, -1)]
                    for c, t in lookups.texts
                ]
            ]
        if table := self.tables.get("item"):
            rows = lookups.rows["item"][graphs["x"][:, 0]]
            features.append(table.numbers[rows])
            tokens.append([table.tokens[rows]])
        if table := self.tables.get("user"):
            rows = lookups.rows["user"][graphs.get("user", np.full(len(ptr) - 1, -1))]
            context.append(table.numbers[rows])
            tokens.append([table.tokens[rows.repeat(np.diff(ptr))]])
        encoded |= {"features": np.hstack(features), "context": np.hstack(context)}
        return encoded | ({"tokens": self._numbered_on(tokens)} if self.num_tokens else {})

    def with_table(self, role: str, table: Columns) -> Self:
        return replace(self, tables=self.tables | {role: self.tables[role].updated(table)})

    def pack(self) -> Tensors:
        meta = {"events": self.events, "optional": self.optional, "roles": list(self._encoders)}
        meta |= {"left_out": self.left_out} if self.left_out else {}
        tensors = pack_text("inputs", pa.array([json.dumps(meta)]))
        tensors |= self.past.pack() if self.past else {}
        for role, encoder in self._encoders.items():
            tensors |= encoder.features.pack(f"inputs.{role}")
        for role, table in self.tables.items():
            tensors |= {
                f"inputs.{role}.{n}": torch.from_numpy(np.ascontiguousarray(getattr(table, n)))
                for n in _ARRAYS
            }
        return tensors

    @classmethod
    def unpack(cls, tensors: Tensors) -> Self:
        meta = json.loads(unpack_text("inputs", tensors)[0].as_py())
        encoders = {
            r: CompactEncoder(FeatureEncoder.unpack(f"inputs.{r}", tensors))
            for r in meta.pop("roles")
        }
        columns = encoders.pop("log", None)
        tables = {
            role: Attributes(
                encoder, *(tensors[f"inputs.{role}.{name}"].numpy() for name in _ARRAYS)
            )
            for role, encoder in encoders.items()
        }
        return cls(**meta, columns=columns, tables=tables, past=Past.unpack(tensors))

    @property
    def _counted(self) -> list[str]:
        return self.events if len(self.events) > 1 else []

    @property
    def _encoders(self) -> dict[str, CompactEncoder]:
        own = {"log": self.columns} if self.columns else {}
        return own | {
            role: self.tables[role].encoder for role in ("item", "user") if role in self.tables
        }

    @property
    def _token_values(self) -> list[tuple[str, ...]]:
        return [(role, *v) for role, own in self._encoders.items() for v in own.token_values]

    def _count_events(
        self, graphs: Graphs, kinds: np.ndarray
    ) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """The log-counts of each kind by node; and by session, with its last two kinds one-hot."""
        ptr = graphs["node_ptr"]
        if "event_counts" in graphs:
            counts, last = graphs["event_counts"] @ kinds[:-1], kinds[graphs["last_events"]]
        else:  # All are plain clicks.
            counts = np.zeros((ptr[-1], kinds.shape[1]), "f4")
            last = np.zeros((len(ptr) - 1, 2, kinds.shape[1]), "f4")
            counts[:, 0], last[:, 0, 0] = np.expm1(graphs["features"][:, 0], dtype="f4").round(), 1
            last[:, 1, 0] = np.diff(graphs["edge_ptr"]) > 0
        totals = np.add.reduceat(counts, ptr[:-1])
        own, whole = (_LOG1P[a.clip(max=255).astype(np.uint8)] for a in (counts, totals))
        return [own], [whole, last.reshape(len(last), -1).astype(np.float16)]

    def _numbered_on(self, tokens: list[list[np.ndarray]]) -> np.ndarray:
        """Each table's tokens follow those of the tables before it."""
        parts, first = [], 0
        for own, encoder in zip(tokens, self._encoders.values(), strict=True):
            parts += [np.where(part > 0, part + first, 0) if first else part for part in own]
            first += encoder.num_tokens
        return np.hstack(parts, dtype=np.int16 if first < 2**15 else np.int32)


def kinds_of(log: ClickLog) -> list[str]:
    """The kind of event, as a model spells it, for each code of the field `event`."""
    return [simplify(name) or name for name in log.ids.get("event", NO_IDS).to_pylist()]


def none_listed(role: str, table: Columns, ids: pa.Array) -> InputError:
    """For a `table` of items or users that has none of a log's `ids`."""
    return InputError(
        f"No {role} of the log is in --{role}s, which has ids such as {quote(table.ids[0])}; "
        f"the log has such as {quote(ids[-1]) if len(ids) else 'none'}. Spell them alike."
    )


_ARRAYS = ("keys", "numbers", "tokens")
_LOG1P = np.log1p(np.arange(256)).astype(np.float16)


def _token_numbers(values: Sequence[Hashable], among: Sequence[Hashable]) -> np.ndarray:
    """[values + 1] each one's place `among` the others. Both count from one; zero is unknown."""
    number = {value: k for k, value in enumerate(among, 1)}
    return np.array([0, *(number.get(value, 0) for value in values)])


def _index(simple_names: list[str | None], name: str) -> int:
    return simple_names.index(simplify(name)) if simplify(name) in simple_names else -1
