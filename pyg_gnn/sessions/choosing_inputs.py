"""Which of a shop's events and columns become inputs, judged and fitted on training sessions."""

from collections import Counter
from dataclasses import replace

import numpy as np

from pyg_gnn.data.clicks.input_encoder import Attributes, InputEncoder, kinds_of, none_listed
from pyg_gnn.data.clicks.inputs import as_codes, give_away
from pyg_gnn.data.clicks.log import ClickLog
from pyg_gnn.data.features.columns import Columns, dense
from pyg_gnn.data.features.compact import CompactEncoder
from pyg_gnn.data_check import DataCheck
from pyg_gnn.errors import InputError
from pyg_gnn.io.ids import NO_IDS, positions
from pyg_gnn.io.roles import simplify
from pyg_gnn.io.table import quote_some, thinned
from pyg_gnn.sessions.config import SessionConfig
from pyg_gnn.sessions.leaks import TELLS_OUTCOME, leaking_columns, tells_outcome

SAMPLE_SESSIONS = 50_000
# Rarer values would only be learned by heart.
MIN_TOKEN_ROWS = {"log": 100, "item": 100, "user": 30}


def choose_inputs(
    config: SessionConfig,
    whole: ClickLog,
    train: np.ndarray,
    tables: dict[str, Columns],
    check: DataCheck,
) -> InputEncoder:
    if not config.reads_all:
        return InputEncoder()
    log = whole.take(thinned(train, SAMPLE_SESSIONS))
    trusted = set(map(simplify, config.read.trusted_columns))

    def fitted(role: str, sample: Columns, leaks: dict[str, str]) -> CompactEncoder | None:
        sample = sample.without(_untrusted(leaks, trusted, check))
        label = "clicks" if role == "log" else f"{role}s"
        encoder = CompactEncoder.fit(sample, MIN_TOKEN_ROWS[role])
        notes = encoder.features.check(sample).notes
        check.notes |= {f"{label}: {what}": count for what, count in notes.items()}
        return encoder if encoder.number_names or encoder.num_tokens else None

    columns, optional, attributes = None, [], {}
    if log.number_names or log.text_names:
        columns = fitted("log", log.other_columns(), leaking_columns(log, config.live))
        optional = _mostly_empty(log)
    has_user = log.fields.get("user", np.zeros(len(log.session_ids))) >= 0
    users_leak = _only_of_buyers(
        has_user, log.fields["bought"], "Sessions with a user", trusted, check
    )
    for role, table in tables.items():
        rows = _rows_in(table, log, role)
        _check_rows(rows, table, log, role, check)
        if role == "user":
            listed, bought = rows[has_user] >= 0, log.fields["bought"][has_user]
            if users_leak or _only_of_buyers(
                listed, bought, "The users in --users", trusted, check
            ):
                continue
        sample = table.take(rows[rows >= 0])
        leaks = _leaks_of_users(sample, log.fields["bought"][rows >= 0]) if role == "user" else {}
        if encoder := fitted(role, sample, leaks):
            attributes[role] = Attributes.of(encoder, table)
    returning = "history" in log.fields and log.fields["history"].any()
    return InputEncoder(
        events=_kinds(whole, train, check),
        columns=columns,
        optional=optional,
        tables=attributes,
        past=whole.past if returning and not users_leak else None,
    )


def _kinds(log: ClickLog, train: np.ndarray, check: DataCheck) -> list[str]:
    """Those of event in the `train` sessions, the commonest first."""
    if "event" not in log.fields:
        return []
    chosen, names = np.zeros(len(log.session_ids), bool), log.ids["event"].to_pylist()
    chosen[train] = True
    counts: Counter[str] = Counter()
    found = np.bincount(log.fields["event"][chosen.repeat(np.diff(log.click_ptr))])
    for name, count in zip(kinds_of(log), found, strict=False):
        counts[name] += count
    sample = log.take(thinned(train, SAMPLE_SESSIONS))
    bought, telling = sample.fields["bought"], []
    for kind, name in enumerate(names):
        has = np.logical_or.reduceat(sample.fields["event"] == kind, sample.click_ptr[:-1])
        if (has & bought).sum() >= max(bought.sum() / 2, 0.95 * has.sum(), 20):
            telling.append(name)
    if telling:
        check.attention.append(
            f"Nearly all sessions with the event {quote_some(telling)} buy. If it comes with the "
            "purchase, it gives the answer away: pass --set read.ignored_events=NAME."
        )
    return sorted(filter(counts.get, counts), key=lambda name: (-counts[name], name))


def _mostly_empty(log: ClickLog) -> list[str]:
    empty = [np.isnan(log.fields["numbers"])] if log.number_names else []
    shares = np.hstack(empty + ([log.fields["texts"] < 0] if log.text_names else [])).mean(0)
    return [
        name
        for name, share in zip(log.number_names + log.text_names, shares, strict=True)
        if share > 0.5
    ]


def _rows_in(table: Columns, log: ClickLog, role: str) -> np.ndarray:
    """The row of each click's item, or of each session's user; -1 without one."""
    codes = log.fields.get(role, np.full(len(log.session_ids), -1))
    return np.append(positions(log.ids.get(role, NO_IDS), table.ids), -1)[codes]


def _check_rows(
    rows: np.ndarray, table: Columns, log: ClickLog, role: str, check: DataCheck
) -> None:
    if role not in log.fields:
        raise InputError("--users needs the user of each event. Name that with --column user=NAME.")
    if not (rows >= 0).any():
        raise none_listed(role, table, log.ids.get(role, NO_IDS))
    named = log.fields[role] >= int(role == "item" and log.has_itemless_events)
    if (share := (rows[named] < 0).mean()) > 0.2:
        check.attention.append(f"--{role}s lacks the {role} of {share:.0%} of the training rows.")


def _only_of_buyers(
    has: np.ndarray, bought: np.ndarray, who: str, trusted: set[str], check: DataCheck
) -> bool:
    """An export may fill in the user, or list them, only once they have bought."""
    if "user" in trusted or not tells_outcome(has.astype(float), bought, of_users=True):
        return False
    check.attention.append(
        f"{who} are the buyers, as if filled in at the purchase, so they are left out. If they are "
        "known in time, pass --set read.trusted_columns=user."
    )
    return True


def _leaks_of_users(sample: Columns, bought: np.ndarray) -> dict[str, str]:
    columns = dict(zip(sample.number_names or [], dense(sample.numbers).T, strict=True))
    columns |= {name: as_codes(values)[1] for name, values in sample.texts.items()}
    return {
        n: TELLS_OUTCOME
        for n, values in columns.items()
        if tells_outcome(values, bought, of_users=True)
    }


def inherit_inputs(
    config: SessionConfig,
    earlier: InputEncoder,
    whole: ClickLog,
    train: np.ndarray,
    tables: dict[str, Columns],
    check: DataCheck,
) -> InputEncoder:
    """Those of an earlier model, with newer rows and values, and all that its users did.

    They are checked for leaks again, as this week's export may differ.
    """
    log, attributes = whole.take(thinned(train, SAMPLE_SESSIONS)), dict(earlier.tables)
    trusted = set(map(simplify, config.read.trusted_columns))
    _kinds(whole, train, check)
    if earlier.to_read.users and "user" in log.fields:
        _refuse_leaking_users(log, tables.get("user"), trusted)
    for role, table in tables.items():
        if role not in attributes:
            raise InputError(f"The run in --from was trained without {role}s, so it takes none.")
        rows = _rows_in(table, log, role)
        grown = attributes[role].grown(table.take(rows[rows >= 0]), MIN_TOKEN_ROWS[role])
        attributes[role] = grown.updated(table)
    columns, left_out = earlier.columns, [n for n in earlier.left_out if simplify(n) not in trusted]
    if columns:
        leaks = _untrusted(leaking_columns(log, config.live), trusted, check)
        left_out = list(dict.fromkeys([*left_out, *leaks]))
        check.notes |= {"clicks: columns left out": quote_some(left_out)} if left_out else {}
        columns = columns.grown(log.other_columns().without(left_out), MIN_TOKEN_ROWS["log"])
    past = whole.past.joined(earlier.past) if whole.past and earlier.past else earlier.past
    return replace(earlier, columns=columns, left_out=left_out, tables=attributes, past=past)


def _refuse_leaking_users(log: ClickLog, table: Columns | None, trusted: set[str]) -> None:
    """The earlier model holds its users' rows and history, so those cannot just be left out."""
    has_user, bought = log.fields["user"] >= 0, log.fields["bought"]
    if _only_of_buyers(has_user, bought, "", trusted, DataCheck()):
        raise InputError(
            "The sessions with a user are the buyers, as if it were filled in at the purchase. Do "
            "without with --column user=none, or pass --set read.trusted_columns=user."
        )
    if table is None:
        return
    rows = _rows_in(table, log, "user")
    if _only_of_buyers(rows[has_user] >= 0, bought[has_user], "", trusted, DataCheck()):
        raise InputError(
            "The users in --users are the buyers, as if listed at the purchase. List all users, "
            "leave --users out, or pass --set read.trusted_columns=user."
        )
    leaks = _leaks_of_users(table.take(rows[rows >= 0]), bought[rows >= 0])
    if names := list(_untrusted(leaks, trusted, DataCheck())):
        raise InputError(
            f"These columns of --users now give the answer away: {quote_some(names)}. Leave them "
            f"out with --set read.ignored_columns={','.join(names)}, or keep one that is known in "
            "time with --set read.trusted_columns=NAME."
        )


def _untrusted(leaks: dict[str, str], trusted: set[str], check: DataCheck) -> dict[str, str]:
    """The `leaks` that are to be left out, which `check` then names."""
    leaks = {name: why for name, why in leaks.items() if simplify(name) not in trusted}
    for reason in dict.fromkeys(leaks.values()):
        check.attention.append(give_away([n for n in leaks if leaks[n] == reason], reason))
    return leaks
