"""What training's tables called their columns, so that later tables need no second guess."""

from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from typing import Any, TypedDict, TypeVar

from pydantic import Field

from pyg_gnn.io.options import ReadOptions
from pyg_gnn.io.roles import position_of, simplify
from pyg_gnn.io.table import Table

_MOST_OTHERS = 200  # A run need not list every word of a bag.
_MOST_REMEMBERED = 64

T = TypeVar("T")


class Header(TypedDict):
    roles: dict[str, str]  # the name of each role's column; `user+visit` for a compound key
    asked: dict[str, str]  # `ReadOptions.columns` then, which tells a later change from them
    others: list[str]  # the columns without a role, simplified


Headers = dict[str, Header]  # by the kind of table, such as "clicks" or "nodes user"


class TrainedOptions(ReadOptions):
    """A trained model's options, with what its tables showed. These are no user's settings.

    Attributes:
        event_names: What the codes in a log's column of events stand for.
    """

    headers: dict[str, Any] = Field(default_factory=dict)
    event_names: dict[str, str] = Field(default_factory=dict)

    @cached_property
    def _by_names(self) -> dict[Hashable, Any]:
        return {}


def by_names(table: Table, options: ReadOptions, question: str, answer: Callable[[], T]) -> T:
    """An `answer` that follows from the columns' names alone. Trained options remember it."""
    if not isinstance(options, TrainedOptions):
        return answer()
    known, key = options._by_names, (question, table.has_header, *table.columns)
    if (found := known.get(key)) is None:
        if len(known) >= _MOST_REMEMBERED:
            known.clear()
        found = known[key] = answer()
    return found


def note_header(table: Table, kind: str, found: Mapping[str, int], options: ReadOptions) -> Headers:
    """Empty for a table without a header. A name that is blank or comes twice is of no use."""
    if not table.has_header:
        return {}
    names, taken = table.columns, set(found.values())
    roles = {role: names[c] for role, c in found.items() if _named(table, names[c]) == c}
    others = [simplify(name) for c, name in enumerate(names[:_MOST_OTHERS]) if c not in taken]
    return {kind: Header(roles=roles, asked=dict(options.columns), others=others)}


def headers_of(options: ReadOptions) -> Headers:
    return options.headers if isinstance(options, TrainedOptions) else {}


def trained_columns(table: Table, header: Header | None, options: ReadOptions) -> dict[str, str]:
    """For `ReadOptions.columns`: the roles whose column of training `table` has.

    A `--column` that has changed since training overrules that. One that is as it was does not,
    since a position may now be another column's.
    """
    if header is None or not table.has_header:
        return {}
    asked = options.columns
    changed = {role for role, chosen in asked.items() if chosen != header["asked"].get(role)}
    taken = {position_of(table, asked[role]) for role in changed}
    known = {*header["others"], *map(simplify, header["roles"].values())}
    columns = {}
    for role, name in header["roles"].items():
        if role in changed:
            continue
        parts = [name] if name in table.columns else name.split("+")
        places = [_named(table, part) for part in parts]
        if None not in places:
            if places[0] not in taken:
                columns[role] = name
                taken.add(places[0])
        elif asked.get(role, "").isdecimal():
            place = position_of(table, asked[role])
            if place is None or simplify(table.columns[place]) in known:
                columns[role] = name  # The column is absent, and no other may slip into its place.
    return columns


def with_trained_names(table: Table, kind: str, options: ReadOptions) -> ReadOptions:
    """Of several tables of that `kind`, it goes by the one whose columns fit best."""
    headers = [h for name, h in headers_of(options).items() if name.partition(" ")[0] == kind]
    header = max(headers, key=lambda h: _fit(table, h), default=None)
    columns = trained_columns(table, header, options)
    return options.replace(columns=options.columns | columns) if columns else options


def _fit(table: Table, header: Header) -> tuple[float, int]:
    """The share of the header's names that `table` has, and their number."""
    names = {*header["others"], *map(simplify, header["roles"].values())}
    shared = len(names.intersection(map(simplify, table.columns)))
    return shared / max(len(names), 1), shared


def _named(table: Table, name: str) -> int | None:
    """As `position_of`, but a number is a name too."""
    if not name or (name.isdecimal() and table.columns.count(name) != 1):
        return None
    return position_of(table, name)
