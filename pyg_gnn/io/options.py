"""What a user can say about a table that cannot be seen from the table itself."""

from dataclasses import dataclass, field
from typing import Literal, get_args

from pyg_gnn.errors import InputError

ROLES = (
    *("session", "item", "time", "date", "elapsed", "step", "category", "event", "label"),
    *("buy_session", "buy_item", "buy_time"),  # where the buys differ from the clicks
    *("id", "source", "target"),
)
LISTS = (
    *("purchase_events", "click_events", "ignored_events"),
    *("unlabelled", "text_columns", "ignored_columns", "trusted_columns"),
)
TABLES = ("clicks", "buys", "nodes", "edges")
DateOrder = Literal["day-first", "month-first", "year-first"]
_NAMED_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read tables.

    Attributes:
        columns: For a role in `ROLES`, the name of its column, its position from 1, or "none".
        encoding: The encoding of text files.
        header: Whether text files begin with the names of their columns. By default, a guess.
        delimiter: What parts their cells. This and `header` may also be given for each of `TABLES`.
        date_order: How to read a date such as 01/02/2024.
        last_year: The latest that a short year such as 65 can mean.
        decimal: The decimal mark, which settles a number such as 1,234 or 1.234.
        purchase_events: The values of the event column that mean a purchase, beside the usual.
        click_events: Those that count as a click.
        ignored_events: Those whose rows are counted and left out.
        session_gap: Cut a session after so many idle minutes. Zero takes the ids as they are, even
            if they seem to be reused.
        buy_time_shift: Hours to add to the purchases' times. Zero says that they are right as they
            are, even if they seem to be in another zone than the clicks'.
        rounded_times: The times are exact only to a minute or more, so a repeated row may be a
            click. All but a few rows show that by themselves.
        unlabelled: The labels that mean "no label", in place of the usual -1 and `unknown`.
        text_columns: Node features that are text even if they look like numbers.
        ignored_columns: Columns of the nodes that are no features.
        trusted_columns: Node features to keep even if they seem to give the label away. With
            `label` among them, the labels are classes even if they look like amounts or lists.
    """

    columns: dict[str, str] = field(default_factory=dict)
    encoding: str = "utf-8"
    header: bool | dict[str, bool] | None = None
    delimiter: str | dict[str, str] | None = None
    date_order: DateOrder | None = None
    last_year: int | None = None
    decimal: Literal["point", "comma"] | None = None
    purchase_events: tuple[str, ...] = ()
    click_events: tuple[str, ...] = ()
    ignored_events: tuple[str, ...] = ()
    session_gap: float | None = None
    buy_time_shift: float | None = None
    rounded_times: bool = False
    unlabelled: tuple[str, ...] | None = None
    text_columns: tuple[str, ...] = ()
    ignored_columns: tuple[str, ...] = ()
    trusted_columns: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for role in self.columns:
            if role not in ROLES:
                raise InputError(
                    f"--column {role}=...: {role!r} is no role. Use one of {', '.join(ROLES)}. "
                    f"To leave a node feature out, use --set read.ignored_columns={role}."
                )
        try:
            "".encode(self.encoding)
        except LookupError:
            raise InputError(
                f"--encoding {self.encoding!r} is unknown. Use one such as utf-8, cp1252 or utf-16."
            ) from None
        if self.date_order not in (None, *get_args(DateOrder)):
            orders = ", ".join(get_args(DateOrder))
            raise InputError(f"--date-order is {self.date_order!r}. Use one of {orders}.")
        if not 2000 <= (self.last_year or 2000) <= 2068:
            raise InputError(f"read.last_year is {self.last_year}. Use one from 2000 to 2068.")
        self._check_layouts()
        if not 0 <= (self.session_gap or 0) < 1e9:
            raise InputError(f"read.session_gap is {self.session_gap}. Use minutes, 0 or more.")
        if not abs(self.buy_time_shift or 0) < 1e6:
            raise InputError(f"read.buy_time_shift is {self.buy_time_shift}. Use hours.")
        if self.decimal not in (None, "point", "comma"):
            raise InputError(f"read.decimal is {self.decimal!r}. Use point or comma.")
        for name in LISTS:
            if (values := getattr(self, name)) is None:
                continue
            values = values if isinstance(values, list | tuple) else str(values).split(",")
            object.__setattr__(self, name, tuple(map(str, values)))
        object.__setattr__(self, "columns", {role: str(c) for role, c in self.columns.items()})

    def header_of(self, table: str) -> bool | None:
        return self.header.get(table) if isinstance(self.header, dict) else self.header

    def delimiter_of(self, table: str) -> str | None:
        given = self.delimiter.get(table) if isinstance(self.delimiter, dict) else self.delimiter
        return _NAMED_DELIMITERS.get(given or "", given)

    def _check_layouts(self) -> None:
        for name, by_table in (("header", self.header), ("delimiter", self.delimiter)):
            for table in by_table.keys() - set(TABLES) if isinstance(by_table, dict) else ():
                raise InputError(f"read.{name}.{table} names no table. Use {', '.join(TABLES)}.")
        for mark in map(self.delimiter_of, TABLES):
            if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
                raise InputError(f"read.delimiter is {mark!r}. Use one character, tab or space.")


DEFAULT_OPTIONS = ReadOptions()
