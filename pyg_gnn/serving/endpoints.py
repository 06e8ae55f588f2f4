"""For each task: what a request holds, and how a model answers it."""

import copy
import re
from abc import ABC, abstractmethod
from functools import lru_cache
from typing import Annotated, Any, ClassVar

import pandas as pd
import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field

from pyg_gnn.data.clicks.columns import roles
from pyg_gnn.data.clicks.encoder import IdVocabulary
from pyg_gnn.data.features.reading import TrainedColumns
from pyg_gnn.errors import InputError
from pyg_gnn.io.headers import with_trained_names
from pyg_gnn.io.options import ReadOptions
from pyg_gnn.io.roles import find_columns
from pyg_gnn.io.table import TEXT, quote
from pyg_gnn.io.typed_tables import RowsTable
from pyg_gnn.serving.merging import Merger

MAX_ROWS, MAX_COLUMNS, MAX_CELLS = 100_000, 10_000, 5_000_000  # of a table

# Only rows are taken, so no request can name a file or an address.
Rows = Annotated[list[dict[str, Any]], Field(max_length=MAX_ROWS)]
Answer = dict[str, Any]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    def tables(self) -> dict[str, list[dict[str, Any]]]:
        return {name: value for name, value in vars(self).items() if isinstance(value, list)}

    def check_sizes(self) -> None:
        """Rows with keys of their own would make a table that is far larger than the request."""
        for name, rows in self.tables().items():
            width = len({key for row in rows for key in row})
            if width > MAX_COLUMNS or width * len(rows) > MAX_CELLS:
                raise InputError(
                    f"{name} has {len(rows):,} rows of {width:,} keys. The limits are "
                    f"{MAX_COLUMNS:,} keys and {MAX_CELLS:,} cells."
                )


class SessionRequest(Request):
    clicks: Rows
    items: Rows | None = None
    users: Rows | None = None


class NextItemRequest(Request):
    clicks: Rows
    top: Annotated[int, Field(ge=1, le=1000)] = 20
    exclude_seen: bool = False
    only: Rows | None = None


class NodeRequest(Request):
    nodes: Rows | None = None
    edges: Rows
    probabilities: bool = False


class Endpoint(ABC):
    request: ClassVar[type[Request]]

    def __init__(self, model: Any) -> None:
        self.model = model

    @abstractmethod
    def answer(self, request: Any) -> Answer:
        """Raises `InputError` for a bad request."""

    @abstractmethod
    def warm_up(self) -> None:
        """Load or compile the kernels that requests will need."""

    def is_quick(self, request: Request) -> bool:
        """Whether it takes about a millisecond, and so needs no thread."""
        return False

    def answer_together(self, requests: list[Any]) -> dict[int, Answer]:
        """By position, the answers of those `requests` that can share a batch."""
        return {}

    def _with_check(self, answer: Answer, *attention: str) -> Answer:
        """The client sees no log, so the answer says what a command would have printed."""
        check = {
            "attention": [*self.model.attention, *attention],
            "notes": {what: n for what, n in self.model.notes.items() if "left out" in what},
        }
        return answer | {name: found for name, found in check.items() if found}


class ClickEndpoint(Endpoint):
    unknown_note: ClassVar[str]  # the model's count of unknown items

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.merger = Merger(model.read_options)
        self._item_key = lru_cache(64)(self._find_item_key)

    @property
    @abstractmethod
    def _items(self) -> IdVocabulary: ...

    @abstractmethod
    def _sessions(
        self, model: Any, clicks: list[dict[str, Any]], **options: Any
    ) -> list[Answer]: ...

    def answer(self, request: Any) -> Answer:
        if not request.clicks:
            return {"sessions": []}
        sessions = self._sessions(self.model, **vars(request))
        return self._with_check({"sessions": sessions}, *self._no_known_item(request.clicks))

    def is_quick(self, request: Any) -> bool:
        return len(request.clicks) <= 50 and len(request.tables()) == 1

    def answer_together(self, requests: list[Any]) -> dict[int, Answer]:
        answers: dict[int, Answer] = {}
        for group in self.merger.groups([vars(request) for request in requests]):
            rows = [row for place in group.values() for row in requests[place].clicks]
            options = vars(requests[next(iter(group.values()))]) | {"clicks": rows}
            try:
                sessions = self._sessions(self.model, **options)
            except InputError:  # Each is then answered alone, and only the bad one is refused.
                continue
            for place, own in self.merger.shares(self.model, group, sessions).items():
                if not self._no_known_item(requests[place].clicks):
                    answers[place] = {"sessions": own}
        return answers

    def _no_known_item(self, clicks: list[dict[str, Any]]) -> list[str]:
        """The model's own check needs 20 items before it speaks, which few requests have."""
        if not self.model.notes.get(self.unknown_note) or not len(self._items.ids):
            return []
        key = self._item_key(tuple(dict.fromkeys(key for row in clicks for key in row)))
        given = (str(row[key]).strip() for row in clicks if row.get(key) is not None)
        ids = list(dict.fromkeys(given))
        whole = (re.sub(r"\.0+$", "", item) for item in ids)
        if not ids or any(self._items.rows(pa.array([*ids, *whole], TEXT))):
            return []
        return [
            f"The model knows none of these items, such as {quote(ids[-1])} under {quote(key)}, so "
            f"their ids play no part. It was trained on ones such as {quote(self._items.ids[0])}."
        ]

    def _find_item_key(self, keys: tuple[str, ...]) -> str:
        table = RowsTable([dict.fromkeys(keys)], "")
        options = with_trained_names(table, "clicks", self.model.read_options)
        found = find_columns(table, {"item": roles()["item"]}, options, optional=["item"])
        return keys[found["item"]] if "item" in found else ""

    def _warm_up(self, events: list[str], columns: TrainedColumns | None) -> None:
        """For a few sessions and for many. No column of the user's has the names of their roles."""
        plain = copy.copy(self.model)  # It shares the network, and all that has been cached.
        own = {
            role: f"warm-up {role}"
            for role in ("session", "time", "item", "category", "user", "event")
        }
        plain.read_options = ReadOptions(columns=dict.fromkeys(roles(), "none") | own)
        row: dict[str, Any] = dict.fromkeys(
            [*columns.numbers, *columns.texts] if columns else (), 1
        )
        items = self._items.ids
        row |= {own["item"]: items[len(items) - 1].as_py(), own["category"]: "1", own["user"]: 1}
        row[own["event"]] = events[0] if events else "view"
        for count in (1, 3, 2000):
            steps = [
                {own["session"]: 1 + k // 3, own["time"]: 1_700_000_000_123 + 1007 * k}
                for k in range(count)
            ]
            self._sessions(plain, [row | step for step in steps])


class SessionEndpoint(ClickEndpoint):
    request = SessionRequest
    unknown_note = "items not seen in training"

    @property
    def _items(self) -> IdVocabulary:
        return self.model.encoder.vocabularies["item"]

    def warm_up(self) -> None:
        inputs = self.model.encoder.inputs
        self._warm_up(inputs.events, inputs.to_read.columns)

    def _sessions(self, model: Any, clicks: list[dict[str, Any]], **options: Any) -> list[Answer]:
        return [
            {"session_id": session, "score": score}
            for chunk in model.predict_chunks(clicks, **{k: v or None for k, v in options.items()})
            for session, score in zip(
                chunk["session_id"].to_pylist(), chunk["score"].tolist(), strict=True
            )
        ]


class NextItemEndpoint(ClickEndpoint):
    """A session's `score` is that of its first item. One with no item to list is left out."""

    request = NextItemRequest
    unknown_note = "clicks on items not seen in training"

    @property
    def _items(self) -> IdVocabulary:
        return self.model.encoder.catalogue

    def warm_up(self) -> None:
        self._warm_up(self.model.encoder.views, None)

    def _sessions(self, model: Any, clicks: list[dict[str, Any]], **options: Any) -> list[Answer]:
        if len(clicks) * options.get("top", 1) > 20 * MAX_ROWS:
            raise InputError(f"top times the number of clicks may be {20 * MAX_ROWS:,} at most.")
        if options.get("only") == []:
            raise InputError("only is empty, so no item may be listed. Leave it out to allow all.")
        found: dict[Any, Answer] = {}
        for chunk in model.predict_chunks(clicks, **options):
            columns = (
                chunk["session_id"].to_pylist(),
                chunk["item_id"].to_pylist(),
                chunk["score"].tolist(),
            )
            for session, item, score in zip(*columns, strict=True):
                own = found.setdefault(
                    session, {"session_id": session, "score": score, "items": []}
                )
                own["items"].append({"item_id": item, "score": score})
        return list(found.values())


class NodeEndpoint(Endpoint):
    request = NodeRequest

    def answer(self, request: Any) -> Answer:
        found = self.model.predict(
            nodes=_tables(request.nodes or [], self.model.labelled_kinds) or None,
            edges=_tables(request.edges, self.model.labelled_kinds) or self._no_edges(),
            probabilities=request.probabilities,
        )
        return self._with_check({"nodes": found.to_dict("records")})

    def warm_up(self) -> None:
        self.model.warm_up()

    def _no_edges(self) -> list[pd.DataFrame]:
        read, columns = self.model.config.read, self.model.encoder.columns.edges
        usual = ">".join(read.columns.get(end, end) for end in ("source", "target"))
        features = [*columns.numbers, *columns.texts] if len(read.edge_ends) < 2 else []
        return [
            pd.DataFrame(columns=[*pair.split(">"), *features])
            for pair in read.edge_ends or [usual]
        ]


def _tables(rows: list[dict[str, Any]], kinds: list[str]) -> list[Any]:
    """Where there are several kinds of node, the rows with the same keys make one table."""
    tables: dict[frozenset[str], list[dict[str, Any]]] = {}
    for row in rows:
        tables.setdefault(frozenset(row if kinds else ()), []).append(row)
    if len(tables) > 100:
        raise InputError("The rows of one kind must have the same keys. Write null for no value.")
    return [*tables.values()]


ENDPOINTS: dict[str, type[Endpoint]] = {
    "sessions": SessionEndpoint,
    "next": NextItemEndpoint,
    "nodes": NodeEndpoint,
}
