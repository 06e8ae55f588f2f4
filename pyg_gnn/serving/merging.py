"""Which requests may be read as one table, with no effect on each other's answers.

The reader judges a table as a whole: how its times are written, what its users did earlier, and
whether enough of it is odd to refuse it. So only plain, short, single sessions are merged.
"""

import re
from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import Any

from pyg_gnn.data.clicks.columns import roles, with_session_key
from pyg_gnn.errors import InputError
from pyg_gnn.io.headers import with_trained_names
from pyg_gnn.io.options import ReadOptions
from pyg_gnn.io.roles import find_columns
from pyg_gnn.io.typed_tables import RowsTable

Group = dict[Any, int]  # the position of each request, by the id of its session

_MOST_CLICKS = 19  # From 20 on, the reader judges by shares.
_PLAIN_ROLES = {"session", "user", "item", "time", "event", "category", "price", "quantity"}
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)?")
_OPEN_TO_GUESSES = re.compile(r"\d,\d|^\d\d?[-/.]\d\d?[-/.]\d|^\s|\s$|\.0+$")
_NOTES_OF_TROUBLE = re.compile("left out|blank|without a click|pause")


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
    def went_plainly(model: Any, group: Group, sessions: list[dict[str, Any]]) -> bool:
        """Otherwise a request may deserve an error or a word of its own."""
        troubled = model.attention or any(map(_NOTES_OF_TROUBLE.search, model.notes))
        return not troubled and {found["session_id"] for found in sessions} == group.keys()

    def _describe(self, rows: list[dict[str, Any]]) -> tuple[Hashable, Any, set[Any]] | None:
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
        sessions, times = set(columns[keys["session"]]), columns.get(keys.get("time", ""), [])
        spellings = set(map(_spelling, times))
        if (
            len(sessions) > 1
            or len(set(times)) < len(times)
            or len(spellings) > 1
            or None in spellings
        ):
            return None
        users = set(columns.get(keys.get("user", ""), ())) - {None}
        return (tuple(form), *spellings), sessions.pop(), users

    def _find_roles(self, keys: tuple[str, ...]) -> dict[str, str] | None:
        """The key of each role, if the names alone tell and the ids are taken as they are."""
        table, options = RowsTable([dict.fromkeys(keys, "view")], ""), self._options
        try:
            if (
                options.session_gap
                or "+" in options.columns.get("session", "")
                or with_session_key(table, options, by_values=False) is not options
            ):
                return None
            options = with_trained_names(table, "clicks", options)
            found = find_columns(table, roles(), options, optional=roles())
        except InputError:
            return None
        plain = {"session", "item"} <= found.keys() <= _PLAIN_ROLES
        return {role: keys[column] for role, column in found.items()} if plain else None


def _spelling(time: Any) -> Hashable:
    """None unless it leaves no doubt of its unit or its order."""
    if type(time) is int:
        return len(str(time))
    found = _ISO_TIME.fullmatch(time) if type(time) is str else None
    return found and (found[2] is None,)
