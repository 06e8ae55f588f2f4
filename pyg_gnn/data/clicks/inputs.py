"""What a log tells beyond its clicks on items: the other kinds of event, and the other columns."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyg_gnn.data.clicks.columns import SIGNS_OF_BUYS, roles
from pyg_gnn.data.clicks.event_names import CLICK, IGNORED, PURCHASE, event_meaning, is_listed
from pyg_gnn.data.clicks.history import Past
from pyg_gnn.data.features.columns import numbers_and_texts
from pyg_gnn.data.features.reading import (
    Features,
    TrainedColumns,
    column_of,
    read_other_columns,
    source_names,
)
from pyg_gnn.data_check import DataCheck
from pyg_gnn.errors import InputError
from pyg_gnn.io.ids import PLACEHOLDERS, codes_of
from pyg_gnn.io.options import ReadOptions
from pyg_gnn.io.roles import NO_COLUMN, simplify
from pyg_gnn.io.table import TEXT, Table, mask, quote, quote_some
from pyg_gnn.io.times import DAY_MS

MAX_NUMBER_COLUMNS, MAX_TEXT_COLUMNS = 128, 32  # of one table
_AFTER_BUYING = re.compile("^(?!view|select|click|open).*(refund|return|cancel|deliver|shipped)")
_MAY_BE_BUYING = re.compile(
    "purchas|paid|(?<!sort)order|bought|buy|sold|thank|confirm|(?<!auto)complete|success|conver"
)
_OUTCOME = re.compile(
    "(order|transaction|invoice|receipt)(id|no|nr|number|value|total|amount)|revenue|lifetime"
    "|(total|num|^n)(orders|purchases|transactions|spent|spend)|purchased|converted"
    "|refund(?!able)|^(user|customer|c|p)?ltv"
)
_NO_VALUE = pa.array(["", *sorted(PLACEHOLDERS - {"none", "None", "NONE", "(none)"})], TEXT)
_CODE = re.compile(r"(?i:(^|[\W_])(id|code|zip|postcode))$|[a-z](Id|ID|Code)$")


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """By default, all that there is. A trained model names those that it has learned from.

    Attributes:
        events: The kinds of event, as `simplify` spells them.
        columns: The other columns, of which the `optional` ones were mostly empty.
        past: What the users did in the log of training.
        purchases: Whether those are sought as labels. If not, they are events like any other.
    """

    events: Collection[str] | None = None
    columns: TrainedColumns | None = None
    optional: Collection[str] = ()
    users: bool = True
    past: Past | None = None
    purchases: bool = True

    def meaning(self, name: str, options: ReadOptions) -> int | None:
        """CLICK for an input. None for a name that may be a purchase, for all that is known."""
        usual, simple = event_meaning(name, options), simplify(name) or name
        if usual == CLICK or (usual == PURCHASE and self.purchases):
            return usual
        if is_listed(name, options.ignored_events):
            return IGNORED
        if self.events is not None:
            return CLICK if simple in self.events else IGNORED
        if not self.purchases:
            return CLICK
        if _AFTER_BUYING.search(simple):
            return IGNORED
        return None if usual is None and _MAY_BE_BUYING.search(simple) else CLICK


class OtherColumns(NamedTuple):
    fields: dict[str, np.ndarray]  # `numbers` and `texts`
    ids: dict[str, pa.Array]
    number_names: list[str]
    text_names: list[str]


def read_columns(
    table: Table, played: Mapping[str, int], options: ReadOptions, inputs: Inputs, check: DataCheck
) -> Features | None:
    """The columns without a role, of a table whose roles have been read."""
    taken = {column for role, column in played.items() if role not in SIGNS_OF_BUYS}
    names = {c: name for c, name in enumerate(table.columns) if c not in taken and table.has_header}
    if (trained := inputs.columns) is not None:
        sources = {name: source_names(name) for name in (*trained.numbers, *trained.texts)}
        wanted = set().union(*sources.values())
        names = {c: name for c, name in names.items() if simplify(name) in wanted}
        excused = {*map(simplify, [*names.values(), *inputs.optional, *options.ignored_columns])}
        if lacking := {column_of(name) for name, own in sources.items() if not own & excused}:
            raise InputError(
                f"The model was trained with the columns {quote_some(sorted(lacking))}, which "
                f"{table.mention} lacks. Add them, or score without them, and less well, with "
                f"--set read.ignored_columns={','.join(sorted(lacking))}."
            )
    else:
        names = _without_outcomes(names, options, check)
        codes = [name for name in names.values() if _CODE.search(name)]
        options = options.replace(text_columns=(*options.text_columns, *codes))
    if not names:
        return None

    def read(columns: Collection[int]) -> Features:
        return read_other_columns(
            table, options, trained, set(range(len(table.columns))) - {*columns}
        )

    try:
        return read(names)
    except InputError:
        if trained is not None:
            raise
    for column in list(names):  # One odd column is no reason to refuse a log.
        try:
            read([column])
        except InputError as error:
            check.attention.append(f"The column {quote(names.pop(column))} is left out. {error}")
    return read(names)


def by_click(
    features: Features, rows: np.ndarray, time: np.ndarray | None, check: DataCheck
) -> OtherColumns:
    """The values at `rows` of the table. A date becomes its age in days, which does not drift."""
    columns = features.values
    numbers, texts = names_within_limits(columns, check)
    fields, ids = {}, {}
    if numbers:
        fields["numbers"] = np.empty((len(rows), len(numbers)), np.float32)
    for k, name in enumerate(numbers):
        values = columns[name].to_numpy()[rows]
        dated = name in features.date_names and time is not None
        fields["numbers"][:, k] = np.floor(time // DAY_MS - np.floor(values)) if dated else values  # type: ignore[operator]
    if texts:
        fields["texts"] = np.empty((len(rows), len(texts)), np.int32)
    for k, name in enumerate(texts):
        ids[f"text.{name}"], codes = as_codes(columns[name])
        fields["texts"][:, k] = codes[rows]
    return OtherColumns(fields, ids, numbers, texts)


def names_within_limits(columns: pa.Table, check: DataCheck) -> tuple[list[str], list[str]]:
    """The names of the numbers and of the texts, as far as there is room for them."""
    numbers, texts = numbers_and_texts(columns)
    if beyond := numbers[MAX_NUMBER_COLUMNS:] + texts[MAX_TEXT_COLUMNS:]:
        check.attention.append(
            f"A table's first {MAX_NUMBER_COLUMNS} columns of numbers and {MAX_TEXT_COLUMNS} of "
            f"text are used, so {len(beyond):,} are left out: {quote_some(beyond)}."
        )
    return numbers[:MAX_NUMBER_COLUMNS], texts[:MAX_TEXT_COLUMNS]


def as_codes(column: pa.Array | pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """The distinct values, and each row's position in those. -1 is an empty cell or a stand-in."""
    coded = pc.dictionary_encode(column)
    coded = coded.combine_chunks() if isinstance(coded, pa.ChunkedArray) else coded
    values = coded.dictionary
    own = np.where(mask(pc.is_in(values, _NO_VALUE)), -1, np.arange(len(values)))
    return values, np.append(own, -1).astype(np.int32)[codes_of(coded)]


def _without_outcomes(
    names: dict[int, str], options: ReadOptions, check: DataCheck
) -> dict[int, str]:
    """Less the columns whose names give them away, and those of roles that were turned off."""
    usual = roles()
    off = [usual.get(role, "") for role, column in options.columns.items() if column == NO_COLUMN]
    unwanted = {simplify(n) for n in (*" ".join(off).split(), *options.ignored_columns)}
    names = {column: name for column, name in names.items() if simplify(name) not in unwanted}
    trusted = set(map(simplify, options.trusted_columns))
    labels = set(map(simplify, usual["label"].split()))
    outcomes = [
        name
        for name in names.values()
        if (_OUTCOME.search(simplify(name)) or simplify(name) in labels - {"y", "label", "target"})
        and simplify(name) not in trusted
    ]
    if outcomes:
        check.attention.append(give_away(outcomes, "By their names, they tell of purchases."))
    return {column: name for column, name in names.items() if name not in outcomes}


def give_away(names: list[str], reason: str) -> str:
    return (
        f"Columns that give the answer away are left out: {quote_some(names, 20)}. {reason} Keep "
        "one that is known in time with --set read.trusted_columns=NAME."
    )
