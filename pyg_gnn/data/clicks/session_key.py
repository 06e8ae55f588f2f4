"""What tells a log's sessions apart, where no column does so alone."""

from collections import Counter

from pyg_gnn.data.clicks.columns import roles
from pyg_gnn.io.headers import headers_of, trained_columns
from pyg_gnn.io.options import DEFAULT_OPTIONS, ReadOptions
from pyg_gnn.io.roles import (
    NO_COLUMN,
    find_columns,
    name_counter,
    simplify,
)
from pyg_gnn.io.table import Table

VISIT_GAP = 30.0  # minutes


def with_session_key(table: Table, options: ReadOptions, *, by_values: bool) -> ReadOptions:
    """A visitor's id alone is cut into sessions. It joins session ids that recur among users."""
    if "session" in options.columns or not table.has_header:
        return options
    keys = {role: roles()[role] for role in ("session", "user")}
    header = headers_of(options).get("clicks")
    if header and (trained := trained_columns(table, header, options).get("session")):
        # It was either the session's own id or a visitor's, whatever other ids there are now.
        is_session = name_counter({"session": keys["session"]}, DEFAULT_OPTIONS)
        own = "session" in header["asked"] or is_session([trained])
        return options if own else _by_visitor(trained, options)
    found = find_columns(table, keys, options, optional=["user"])
    if "user" not in found:
        return options
    names, others = [simplify(name) for name in table.columns], options.columns.copy()
    user = table.columns[found["user"]]
    if "session" not in found:
        return _by_visitor(user, options)
    session = table.columns[found["session"]]
    if simplify(session) == "gasessionid":  # It is the second at which a device's session began.
        user = table.columns[names.index("userpseudoid")] if "userpseudoid" in names else user
    elif not (by_values and _recur(table.sample(found["session"]), table.sample(found["user"]))):
        return options
    others.pop("user", None)
    return options.replace(columns=others | {"session": f"{user}+{session}"})


def _by_visitor(name: str, options: ReadOptions) -> ReadOptions:
    others = {role: c for role, c in options.columns.items() if role != "user" or c == NO_COLUMN}
    gap = VISIT_GAP if options.session_gap is None else options.session_gap
    return options.replace(columns=others | {"session": name}, session_gap=gap)


def _recur(sessions: list[str], users: list[str]) -> bool:
    """Whether sessions are numbered for each user. A login gives a session two users at most."""
    if len(sessions) != len(users):
        return False
    owners = Counter(session for session, _ in set(zip(sessions, users, strict=True)))
    return sum(count for count in owners.values() if count > 2) > max(owners.total() / 2, 10)
