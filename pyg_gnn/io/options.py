"""What a user can say about a table that cannot be seen from the table itself."""

from dataclasses import dataclass, field, fields
from typing import Literal

from pyg_gnn.errors import InputError

ROLES = (
    *("session", "item", "time", "date", "category", "event", "label"),
    *("buy_session", "buy_item", "buy_time"),  # where the buys differ from the clicks
    *("id", "source", "target"),
)


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read tables.

    Attributes:
        columns: For a role in `ROLES`, the name of its column, its position from 1, or "none".
        encoding: The encoding of text files.
        date_order: How to read a date such as 01/02/2024.
        decimal: The decimal mark, which settles a number such as 1,234 or 1.234.
        purchase_events: The values of the event column that mean a purchase, beside the usual.
        click_events: Those that count as a click.
        ignored_events: Those whose rows are counted and left out.
        text_columns: Node features that are text even if they look like numbers.
        ignored_columns: Columns of the nodes that are no features.
    """

    columns: dict[str, str] = field(default_factory=dict)
    encoding: str = "utf-8"
    date_order: Literal["day-first", "month-first"] | None = None
    decimal: Literal["point", "comma"] | None = None
    purchase_events: tuple[str, ...] = ()
    click_events: tuple[str, ...] = ()
    ignored_events: tuple[str, ...] = ()
    text_columns: tuple[str, ...] = ()
    ignored_columns: tuple[str, ...] = ()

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
        if self.date_order not in (None, "day-first", "month-first"):
            raise InputError(f"--date-order is {self.date_order!r}. Use day-first or month-first.")
        if self.decimal not in (None, "point", "comma"):
            raise InputError(f"read.decimal is {self.decimal!r}. Use point or comma.")
        for name in (f.name for f in fields(self) if f.default == ()):
            values = getattr(self, name)
            values = values if isinstance(values, list | tuple) else str(values).split(",")
            object.__setattr__(self, name, tuple(map(str, values)))
        object.__setattr__(self, "columns", {role: str(c) for role, c in self.columns.items()})


DEFAULT_OPTIONS = ReadOptions()
