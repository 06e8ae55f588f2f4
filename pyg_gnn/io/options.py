"""What a user can say about a table that cannot be seen from the table itself."""

from collections.abc import Collection
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from pyg_gnn.errors import InputError
from pyg_gnn.settings import Names, Settings

_NAMED_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class ReadOptions(Settings):
    """How to read tables.

    Attributes:
        columns: For a role such as "item": its column's name, its position from 1, or "none".
        encoding: The encoding of text files.
        header: Whether text files begin with the names of their columns. By default, a guess.
        delimiter: What parts their cells. This and `header` may also be given for each table.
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
        edge_ends: Pairs of columns such as `user_id>product_id`: the first is an edge's source,
            wherever it stands. A trained model has those of its training.
        text_columns: Features that are text even if they look like numbers.
        ignored_columns: Columns that are no features.
        trusted_columns: Features to keep even if they seem to give the label away.
    """

    prefix: ClassVar[str] = "read."

    columns: dict[str, str] = Field(default_factory=dict)
    encoding: str = "utf-8"
    header: bool | dict[str, bool] | None = None
    delimiter: str | dict[str, str] | None = None
    date_order: Literal["day-first", "month-first", "year-first"] | None = None
    last_year: Annotated[int, Field(ge=2000, le=2068)] | None = None
    decimal: Literal["point", "comma"] | None = None
    purchase_events: Names = ()
    click_events: Names = ()
    ignored_events: Names = ()
    session_gap: Annotated[float, Field(ge=0, lt=1e9)] | None = None
    buy_time_shift: Annotated[float, Field(gt=-1e6, lt=1e6)] | None = None
    rounded_times: bool = False
    unlabelled: Names | None = None
    edge_ends: Names = ()
    text_columns: Names = ()
    ignored_columns: Names = ()
    trusted_columns: Names = ()

    def header_of(self, table: str) -> bool | None:
        return self.header.get(table) if isinstance(self.header, dict) else self.header

    def delimiter_of(self, table: str) -> str | None:
        given = self.delimiter.get(table) if isinstance(self.delimiter, dict) else self.delimiter
        mark = _NAMED_DELIMITERS.get(given or "", given)
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise InputError(f"read.delimiter is {mark!r}. Use one character, tab or space.")
        return mark

    def require_known(self, tables: Collection[str], roles: Collection[str]) -> None:
        """Refuse a misspelt name of one of a reader's `tables` or of its columns' `roles`."""
        for role in self.columns.keys() - set(roles):
            raise InputError(
                f"--column {role}=...: {role!r} is no role. Use one of {', '.join(roles)}. "
                f"To leave a feature out, use --set read.ignored_columns={role}."
            )
        for name, by_table in (("header", self.header), ("delimiter", self.delimiter)):
            for table in by_table.keys() - set(tables) if isinstance(by_table, dict) else ():
                raise InputError(f"read.{name}.{table} names no table. Use {', '.join(tables)}.")

    @model_validator(mode="after")
    def _check_encoding(self) -> Self:
        try:
            "".encode(self.encoding)
        except LookupError:
            raise InputError(
                f"--encoding {self.encoding!r} is unknown. Use one such as utf-8, cp1252 or utf-16."
            ) from None
        return self


DEFAULT_OPTIONS = ReadOptions()
