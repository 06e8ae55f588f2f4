"""From a log's buys or labels to what each session bought."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyg_gnn.data.clicks.events import Events
from pyg_gnn.data.clicks.schema import NEVER
from pyg_gnn.data_check import DataCheck
from pyg_gnn.errors import InputError
from pyg_gnn.io.ids import positions, positions_of_few
from pyg_gnn.io.table import Table, mask, matches, quote, used_bytes
from pyg_gnn.io.times import HOUR_MS, SECOND_MS, are_rounded, time_step
from pyg_gnn.ops.spans import join_ranges

GROUPED_DIGITS = re.compile(r"[1-9]\d{0,2}([,.'\s]\d{3})+")
_LIST_MARKS = r"""[][{}()'",;| ]+"""


def match_buys(
    clicks: Events, ptr: np.ndarray, buys: Events, tables: tuple[Table, Table], check: DataCheck
) -> dict[str, np.ndarray]:
    """The schema's fields that the buys tell.

    `clicks` are grouped by `ptr`. `tables` are those of the clicks and of the buys.
    """
    _split_item_lists(buys, clicks.item_ids)
    sessions, one_table = len(clicks.session_ids), tables[0] is tables[1]
    position = positions_of_few(buys.session_ids, clicks.session_ids)
    if buys.label is not None:
        if not len(buys.item_ids):
            _check_label_table(buys, position, clicks, tables[1])
        buys.take(buys.label == 1)
    elif not one_table and len(position):
        _check_overlap(clicks, buys, position, *tables)
    session = position[buys.session].astype(np.int64)  # [B] -1 without a click
    check.count(
        "buys in sessions without a click",
        (session < 0).sum(),
        of=len(session),
        meaning="They are left out. Check that clicks and buys cover the same days and ids.",
    )
    buys.take(session >= 0)
    session = session[session >= 0]

    bought = np.zeros(sessions, bool)
    bought[session] = True
    first_time = None
    if buys.time is not None:
        first_time = np.full(sessions, NEVER)
        np.minimum.at(first_time, session, buys.time)
    item_count, item_bought = _match_items(clicks, buys, session, bought, check)
    fields = {
        "bought": bought,
        "item_bought": item_bought,
        "item_count": item_count,
        "first_buy_time": first_time,
        "clicks_before_buy": _clicks_before(clicks, ptr, buys, session, one_table),
    }
    return {name: values for name, values in fields.items() if values is not None}


def from_labels(clicks: Events, table: Table) -> dict[str, np.ndarray]:
    bought = _session_labels(clicks, table)
    return {"bought": bought, "item_count": np.zeros(len(bought), np.int32)}


def swapped(table: Table, buy_table: Table, evidence: str) -> InputError:
    return InputError(
        f"Clicks and buys look swapped: {table.mention} {evidence}. "
        f"Pass it as --buys, and {buy_table.mention} as --clicks."
    )


def _clicks_before(
    clicks: Events, ptr: np.ndarray, buys: Events, session: np.ndarray, one_table: bool
) -> np.ndarray | None:
    """[S] how many clicks came before the first purchase, or None if nothing tells."""
    keys = [(clicks.time, buys.time)]
    if any(times is None or are_rounded(times, HOUR_MS) for times in keys[0]):
        if not one_table and len(session):
            return None
        keys += [(clicks.step, buys.step), (clicks.position, buys.position)]
    elif clicks.time is not None and buys.time is not None and are_rounded(clicks.time, SECOND_MS):
        # A click that was rounded down to before the purchase may have come after it.
        keys = [(clicks.time, buys.time - buys.time % time_step(clicks.time))]
    known = [(ours, theirs) for ours, theirs in keys if ours is not None and theirs is not None]
    before = np.diff(ptr).astype(np.int32)
    if not len(session):
        return before
    order = np.lexsort([*(theirs for _, theirs in reversed(known)), session])
    buyers, first = np.unique(session[order], return_index=True)
    rows, offsets = join_ranges(ptr[buyers], before[buyers])
    purchase = np.repeat(order[first], before[buyers])  # the first one of each row's session
    earlier = np.zeros(len(rows), bool)
    for ours, theirs in reversed(known):  # A key decides unless it ties.
        earlier = (ours[rows] < theirs[purchase]) | ((ours[rows] == theirs[purchase]) & earlier)
    before[buyers] = np.add.reduceat(earlier, offsets[:-1], dtype=np.int32)
    return before


def _match_items(
    clicks: Events, buys: Events, session: np.ndarray, bought: np.ndarray, check: DataCheck
) -> tuple[np.ndarray, np.ndarray | None]:
    """[S] how many items each session bought, and [C] whether each click's item is among them."""
    items, count = len(buys.item_ids), np.zeros(len(bought), np.int32)
    if not items:
        return count, None
    # A session and an item as one number. Only the clicks of buying sessions can match one.
    pairs = (session * items + buys.item)[buys.item >= 0]
    candidates = np.flatnonzero(bought[clicks.session])
    as_bought = positions_of_few(clicks.item_ids, buys.item_ids)[clicks.item[candidates]]
    candidates, as_bought = candidates[as_bought >= 0], as_bought[as_bought >= 0]
    clicked_pairs = clicks.session[candidates].astype(np.int64) * items + as_bought
    item_bought = np.zeros(len(clicks), bool)
    item_bought[candidates] = mask(pc.is_in(clicked_pairs, pa.array(pairs)))
    unclicked = int((~mask(pc.is_in(pairs, pa.array(clicked_pairs)))).sum())
    check.count("buys of items without a click in their session", unclicked)
    check.count("buys without an item", (buys.item < 0).sum())
    if unclicked > max(0.8 * len(pairs), 10):
        check.attention.append(
            f"{unclicked:,} of the {len(pairs):,} bought items were not clicked in their session. "
            f"The buys have items such as {quote(buys.item_ids[0])}, and the clicks such as "
            f"{quote(clicks.item_ids[0])}: item scores need the same ids in both."
        )
        if not item_bought.any():
            return count, None
    distinct = np.bincount(pc.unique(pairs).to_numpy() // items, minlength=len(bought))
    return distinct.astype(np.int32), item_bought


def _split_item_lists(buys: Events, clicked: pa.LargeStringArray) -> None:
    """Make a row of each item in a cell such as `5,6` or `[5, 6]`, if those are clicked items."""
    ids = buys.item_ids
    if not re.search(_LIST_MARKS.encode(), used_bytes(ids)):
        return
    is_list = matches(ids, f".*{_LIST_MARKS}.*") & (positions(ids, clicked) < 0)
    listed = [
        [part for part in re.split(_LIST_MARKS, cell) if part] or [cell] if split else [cell]
        for cell, split in zip(ids.to_pylist(), is_list, strict=True)
    ]
    sizes = np.array([*map(len, listed), 1])  # the last is for a row without an item
    parts = pa.array([part for cell in listed for part in cell], ids.type)
    from_lists = parts.filter(np.repeat(is_list, sizes[:-1]))
    if not len(from_lists) or (positions(from_lists, clicked) >= 0).mean() <= 0.5:
        return
    entries, _ = join_ranges((np.cumsum(sizes) - sizes)[buys.item], sizes[buys.item])
    buys.take(np.repeat(np.arange(len(buys)), sizes[buys.item]))
    encoded = parts.dictionary_encode()
    buys.item_ids = encoded.dictionary
    buys.item = np.append(encoded.indices, -1)[entries]


def _check_overlap(
    clicks: Events, buys: Events, position: np.ndarray, table: Table, buy_table: Table
) -> None:
    for pair in ((clicks.session_ids, buys.session_ids), (clicks.item_ids, buys.item_ids)):
        longest = [ids[-1].as_py() for ids in pair if len(ids)]
        if any(map(str.isdecimal, longest)) and any(map(GROUPED_DIGITS.fullmatch, longest)):
            raise InputError(
                f"{table.name} has ids such as {quote(longest[0])}, and {buy_table.mention} such "
                f"as {quote(longest[1])}. Export both without marks between thousands."
            )
    matched = int((position >= 0).sum())
    if not matched:
        raise InputError(
            f"No purchases match the clicks: {buy_table.mention} has sessions such as "
            f"{quote(buys.session_ids[0])}, and {table.mention} such as "
            f"{quote(clicks.session_ids[0])}. Use files that cover the same sessions and spell "
            "their ids alike."
        )
    if len(position) > 2 * len(clicks.session_ids) and matched > 0.9 * len(clicks.session_ids) > 5:
        raise swapped(table, buy_table, "has only a part of the sessions, and nearly all buy")


def _check_label_table(buys: Events, position: np.ndarray, clicks: Events, table: Table) -> None:
    """A table that lists sessions which did not buy must list them all."""
    listed = np.zeros(len(clicks.session_ids), bool)
    listed[position[position >= 0]] = True
    if not _session_labels(buys, table).all() and not listed.all():
        raise InputError(
            f"{table.name} has no label for {(~listed).sum():,} session(s) with clicks, such as "
            f"{quote(clicks.session_ids[listed.argmin()])}. Label them, remove their clicks, or "
            "list only the sessions that bought."
        )


def _session_labels(events: Events, table: Table) -> np.ndarray:
    says = np.zeros((3, len(events.session_ids)), bool)  # no, yes and empty, by session
    says[events.label, events.session] = True
    no, yes, _ = says
    if (no == yes).any():
        session = int((no == yes).argmax())
        where = f"{table.name}: the session {quote(events.session_ids[session])}"
        if yes[session]:
            raise InputError(
                f"{where} is labelled both 1 and 0, expected one label a session. If 1 marks the "
                "rows that are purchases, pass --column event=NAME --set read.purchase_events=1 "
                "--set read.click_events=0."
            )
        raise InputError(f"{where} has no label. Fill it in, or score with --column label=none.")
    return yes
