"""Finding the column that plays a role, by its usual names or by the user's word."""

import re
from collections.abc import Callable, Collection, Mapping
from functools import cache, lru_cache

from pyg_gnn.errors import InputError
from pyg_gnn.io.options import ReadOptions
from pyg_gnn.io.table import Table, quote, quote_some

# For each role, the usual names of its column, the best first. Letter case and marks do not count.
Roles = Mapping[str, str]
NO_COLUMN = "none"


@lru_cache(maxsize=4096)
def simplify(name: str) -> str:
    """`Session ID`, `sessionId` and `session_id` are one name."""
    return re.sub(r"[\W_]+", "", name.casefold())


@cache
def _simplify_all(names: str) -> list[str]:
    return [simplify(name) for name in names.split()]


def name_counter(roles: Roles, options: ReadOptions) -> Callable[[list[str]], int]:
    """A function that counts how many of `roles` a row of cells names."""
    role_of = {name: role for role, names in roles.items() for name in _simplify_all(names)}
    for role, chosen in options.columns.items():
        for name in (chosen, *chosen.split("+")) if role in roles else ():
            if not name.isdecimal() and name != NO_COLUMN:
                role_of[simplify(name)] = role

    def count(row: list[str]) -> int:
        words = (cell for cell in row if 0 < len(cell) < 200 and cell[0] not in "-0123456789")
        return len({role_of[name] for name in map(simplify, words) if name in role_of})

    return count


def find_columns(
    table: Table, roles: Roles, options: ReadOptions, *, optional: Collection[str] = ()
) -> dict[str, int]:
    """The position of each role that the table has.

    A column that the user named must exist, unless its role is `optional`: one set of options
    serves two tables, and the later use of a model on a table without labels.
    """
    simple = [simplify(name) for name in table.columns]
    found: dict[str, int] = {}
    settled = set()
    for role in roles if options.columns else ():
        chosen = options.columns.get(role)
        if chosen is None:
            continue
        position = position_of(table, chosen)
        if position in found.values():
            raise InputError(f"--column gives {quote(chosen)} two roles. Give each its own column.")
        if position is not None:
            found[role] = position
        elif chosen != NO_COLUMN and role not in optional:
            raise InputError(
                f"{table.name} has no column {quote(chosen)}. {describe_columns(table)} "
                f"Correct --column {role}=NAME."
            )
        if position is not None or chosen == NO_COLUMN:
            settled.add(role)
    present = set(simple) if table.has_header else set()
    for role in roles:
        if role in settled or present.isdisjoint(usual := _simplify_all(roles[role])):
            continue
        for name in usual:
            if name in present and simple.index(name) not in found.values():
                if simple.count(name) > 1:
                    raise _twins(table, simple, name, role)
                found[role] = simple.index(name)
                break
    return found


def require(table: Table, found: dict[str, int], roles: Roles, *required: str) -> None:
    for role in required:
        if role not in found:
            raise InputError(
                f"{table.name} has no {role} column, such as {roles[role].split()[0]}. "
                f"{describe_columns(table)} Name it with --column {role}=NAME, or give its "
                "position from 1."
            )


def describe_columns(table: Table) -> str:
    if not table.columns:
        return "It has no columns."
    if not table.has_header:
        return f"It has {len(table.columns)} column(s) and no header."
    return f"Its columns are {quote_some(table.columns, 20)}."


def position_of(table: Table, chosen: str) -> int | None:
    """The column that the user means by a name, or by a position from 1."""
    simple = [simplify(name) for name in table.columns]
    if table.columns.count(chosen) == 1:
        return table.columns.index(chosen)
    if chosen.isdecimal():
        return int(chosen) - 1 if 1 <= int(chosen) <= len(simple) else None
    return simple.index(simplify(chosen)) if simple.count(simplify(chosen)) == 1 else None


def _twins(table: Table, simple: list[str], name: str, role: str) -> InputError:
    first, second = [position + 1 for position, other in enumerate(simple) if other == name][:2]
    return InputError(
        f"{table.name}: columns {first} and {second} are both called "
        f"{quote(table.columns[first - 1])}. Remove one, or choose with "
        f"--column {role}={first}."
    )
