"""Which requests may be read as one table, with no effect on each other's answers.

The reader judges a table as a whole: how its times are written, what its users did earlier, and
whether enough of it is odd to refuse it. So only plain, short requests of one session are merged.
"""

import re
from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import Any

from pyg_gnn.data.clicks.columns import KEY_PART, click_columns, named_columns, roles
from pyg_gnn.data.clicks.session_key import with_session_key
from pyg_gnn.errors import InputError
from pyg_gnn.io.headers import with_trained_names
from pyg_gnn.io.options import ReadOptions
from pyg_gnn.io.typed_tables import RowsTable

Rows = list[dict[str, Any]]
Group = dict[str, int]  # the position of each request, by the key of its session

_MOST_CLICKS = 19  # From 20 on, the reader judges by shares.
_PLAIN_ROLES = {"session", "user", "item", "time", "event", "category", "price", "quantity"}
_TRIAL_VALUES = ("view", "other")  # A column of events must be known by its name alone.
_CUT = re.compile(r"@[-\d]+T[\d:.]+$")  # what a session gains that was cut at a pause
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)?")
_OPEN_TO_GUESSES = re.compile(r"\d,\d|^\d\d?[-/.]\d\d?[-/.]\d|^\s|\s$|\.0+$")
_NOTES_OF_TROUBLE = re.compile("left out|blank|without a click|pause")
_NOTES_OF_HISTORY = {"clicks: purchase events", "sessions with a user"}


class Merger:
    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._roles = lru_cache(64)(self._find_roles)

    def groups(self, requests: list[dict[str, Any]]) -> Iterator[Group]:
        """Each has two requests or more, of different sessions and users."""
        groups: dict[Hashable, tuple[Group, set[Any]]] = {}
        for place, request in enumerate(requests):
            if (found := self._describe(request["clicks"])) is not None:
                form, session, users = found
                options = tuple(value for name, value in request.items() if name != "clicks")
                group, taken = groups.setdefault((form, options), ({}, set()))
                if session not in group and taken.isdisjoint(users):
                    group[session] = place
                    taken |= users
        return (group for group, _ in groups.values() if len(group) > 1)

    @staticmethod
    def shares(model: Any, group: Group, sessions: Rows) -> dict[int, Rows]:
        """Each request's `sessions`. Empty if one may deserve an error or a word of its own."""
        notes = model.notes
        if model.attention or any(map(_NOTES_OF_TROUBLE.search, notes)):
            return {}
        # When an earlier visit bought is judged by the times of all purchases.
        if len(sessions) > len(group) and _NOTES_OF_HISTORY.issubset(notes):
            return {}
        shares: dict[int, Rows] = {}
        for found in sessions:
            if (place := group.get(_CUT.sub("", str(found["session_id"])))) is None:
                return {}
            shares.setdefault(place, []).append(found)
        return shares if len(shares) == len(group) else {}

    def _describe(self, rows: Rows) -> tuple[Hashable, str, set[Any]] | None:
        """What the requests of a group share, its session, and its users."""
        if not 0 < len(rows) <= _MOST_CLICKS or any(row.keys() != rows[0].keys() for row in rows):
            return None
        if (keys := self._roles(tuple(rows[0]))) is None:
            return None
        form, columns = [], {key: [row[key] for row in rows] for key in rows[0]}
        for key, values in columns.items():
            kinds = set(map(type, values))
            if list in kinds or dict in kinds:
                return None
            if str in kinds and any(type(v) is str and _OPEN_TO_GUESSES.search(v) for v in values):
                return None
            form.append((key, frozenset(kinds - {type(None)})))
        parts = [columns[k] for role, k in keys.items() if role.startswith("session")]
        if any(type(value) not in (int, str) for part in parts for value in part):
            return None
        sessions = {"+".join(map(str, key)) for key in zip(*parts, strict=True)}
        times = columns.get(keys.get("time", ""), [])
        spellings = set(map(_spelling, times))
        if (
            len(sessions) > 1
            or "@" in min(sessions)
            or len(set(times)) < len(times)
            or len(spellings) > 1
            or None in spellings
        ):
            return None
        users = set(columns.get(keys.get("user", ""), ())) - {None}
        return (tuple(form), *spellings), sessions.pop(), users

    def _find_roles(self, keys: tuple[str, ...]) -> dict[str, str] | None:
        """The key of each role, and of each part of the session's, if the names alone tell."""
        tables = [RowsTable([dict.fromkeys(keys, value)], "") for value in _TRIAL_VALUES]
        try:
            options = with_session_key(tables[0], self._options, by_values=False)
            options = with_trained_names(tables[0], "clicks", options)
            named = named_columns(tables[0], options, optional=roles())
            found, other = (click_columns(table, options, labelled=True) for table in tables)
        except InputError:
            return None
        # Beside times such as `_spelling` allows, a column of dates plays no role.
        plain = all(r in _PLAIN_ROLES or r == "date" or r.startswith(KEY_PART) for r in named)
        sure = found.get("event") == other.get("event") or "event" not in named
        return {role: keys[column] for role, column in other.items()} if plain and sure else None


def _spelling(time: Any) -> Hashable:
    """None unless it leaves no doubt of its unit or its order."""
    if type(time) is int:
        return len(str(time))
    found = _ISO_TIME.fullmatch(time) if type(time) is str else None
    return found and (found[2] is None,)
