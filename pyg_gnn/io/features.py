"""Columns of node features and labels: numbers however they are written, and text."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyg_gnn.io.ids import id_text, integer_type, without_point_zero
from pyg_gnn.io.limits import MAX_FEATURE_MAGNITUDE
from pyg_gnn.io.table import Cells, Table, cast, is_text, mask, matches, quote, used_bytes
from pyg_gnn.io.text_table import TextTable
from pyg_gnn.io.times import DAY_MS, WRITTEN_TIME, TimeColumn, looks_like_dates

MISSING = r"(?i)n/?a|nan|null|#n/a|<na>|\\N|\?"
MISSING_NUMBER = rf"{MISSING}|none|missing|[-.\x{{2013}}\x{{2014}}]"
USUAL_MISSING = pa.array(["", "NA", "N/A", "NULL", "null"])
EXPONENT = r"([eE][-+]?\d+)?"
NOTATIONS = {  # the numbers that each decimal mark allows, and its mark between thousands
    "point": (rf"[-+]?((\d+|[1-9]\d?\d?(,\d\d\d?)*,\d\d\d)(\.\d*)?|\.\d+){EXPONENT}", ","),
    "comma": (rf"[-+]?((\d+|[1-9]\d?\d?(\.\d\d\d)+)(,\d*)?|,\d+){EXPONENT}", "."),
}
# A plain space is not among these: it parts the words of a text, and words may be numbers.
THOUSANDS_GAP = r"[\x{a0}\x{2009}\x{202f}\x{2019}'](\d\d\d)"
RESPELLINGS = (
    (r"(?i)^true$", "1"),
    (r"(?i)^false$", "0"),
    (r"(?i)^[-+]?inf(inity)?$", "1e999"),
    (r"\x{2212}", "-"),
    (r" ?[\p{Sc}%] ?", ""),
    (r"^\((.*)\)$|^(.*\d)-$", r"-\1\2"),  # as accountants write negative numbers
)


def guess_decimal_mark(table: Table) -> str | None:
    """A comma if the first rows show one, so that 1.234 in the same file is over a thousand."""
    if isinstance(table, TextTable) and table.delimiter != ",":
        for column in range(len(table.columns)):
            sample = table.sample(column)
            if "," in "".join(sample) and _all_fit(sample, "comma") > _all_fit(sample, "point"):
                return "comma"
    return None


def plain_numbers(cells: Cells, decimal: str | None) -> pa.Array | None:
    """The cells as floats, if they are typed as numbers or written as a program would."""
    values, kind = cells.values, cells.values.type
    if is_text(values):
        if (values := _parse_plain(values, decimal)) is None:
            return None
    elif pa.types.is_floating(kind):
        values = cast(values, pa.float64() if kind == pa.float64() else pa.float32())
    elif kind in (pa.bool_(), pa.null()) or pa.types.is_integer(kind) or pa.types.is_decimal(kind):
        values = values.cast(pa.float64(), safe=False)
    else:
        return None
    return _finite(values, cells)


def numbers_or_text(cells: Cells, decimal: str | None) -> pa.Array:
    """A whole column that is not plain: floats if it holds numbers as people write them."""
    text = clean_text(cells)
    head = text.drop_null()[:1000]
    if (
        len(head)
        and matches(head, rf"{MISSING_NUMBER}|true|false|[^\pL]*(e[-+]?\d+)?").mean() < 0.5
    ):
        return text
    spelled = pc.utf8_normalize(pc.replace_substring_regex(text, THOUSANDS_GAP, r"\1"), "NFKC")
    for pattern, replacement in RESPELLINGS:
        spelled = pc.replace_substring_regex(spelled, pattern, replacement)
    filled = mask(text.is_valid()) & ~matches(text, MISSING_NUMBER)
    spelled = pc.if_else(filled, spelled, None)
    fits = {mark: matches(spelled, pattern) for mark, (pattern, _) in NOTATIONS.items()}
    best = max(fits, key=lambda mark: (fits[mark].sum(), mark == decimal))
    odd = filled & ~fits[best]
    if odd.any():
        numeric = fits["point"] | fits["comma"]
        others = (filled & ~numeric).sum()
        if others >= numeric.sum() or others > max(1, filled.sum() / 10):
            return text
        cells.refuse(
            odd,
            "is not a number like the rest of its column. Correct it or leave it empty, or read "
            f"the column as text with --set read.text_columns={_name(cells)}.",
        )
    if decimal is None and all((fit == filled).all() for fit in fits.values()):
        cells.refuse(
            pc.match_substring(spelled, ","),
            "could have a decimal comma or a thousands comma. "
            "Name the decimal mark with --set read.decimal=comma or read.decimal=point.",
        )
    spelled = pc.replace_substring(pc.replace_substring(spelled, NOTATIONS[best][1], ""), ",", ".")
    scale = np.where(mask(pc.ends_with(text, "%")), 100.0, 1.0)
    return _finite(pc.divide(spelled.cast(pa.float64()), scale), cells)


def holds_dates(cells: Cells) -> bool:
    """Whether all the values are dates or times."""
    if pa.types.is_timestamp(cells.values.type) or pa.types.is_date(cells.values.type):
        return True
    if not is_text(cells.values) or not looks_like_dates(cells.table.sample(cells.column)):
        return False
    text = cells.text().drop_null()
    return bool(matches(text, f"{WRITTEN_TIME}|{MISSING_NUMBER}").all())


def days_since_1970(cells: Cells, date_order: str | None) -> pa.Array:
    """Dates as numbers, which a model can compare."""
    filled = mask(cells.values.is_valid())
    if is_text(cells.values):
        filled = matches(cells.text(), WRITTEN_TIME)
    days = np.full(len(filled), np.nan)
    if filled.any():
        times = TimeColumn(date_order)
        times.add(cells.where(filled))
        days[filled] = times.finish() / DAY_MS
    return pa.array(days, from_pandas=True)


def clean_text(cells: Cells) -> pa.LargeStringArray:
    """Text in which an accent has one spelling. A list of words becomes the words."""
    if is_list(cells.values) and is_text(cells.values.values):
        space = pa.scalar(" ", cells.values.values.type)
        cells = replace(cells, values=pc.binary_join(cells.values, space))
    text = cells.text()
    accented = mask(pc.invert(pc.string_is_ascii(text)))
    if not accented.any():
        return text
    composed = [unicodedata.normalize("NFC", v) for v in text.filter(accented).to_pylist()]
    return pc.replace_with_mask(text, pa.array(accented), pa.array(composed, text.type))


def class_labels(cells: Cells) -> pa.LargeStringArray:
    """Class names, null for a node without one."""
    labels = clean_text(replace(cells, values=id_text(cells, required=False)))
    classes = labels.unique().drop_null()
    missing = matches(classes, MISSING)
    if (~missing).any() and matches(classes.filter(~missing), "[A-Z]{2,5}").all():
        missing &= ~matches(classes, "NA")  # Beside EU and APAC, it is North America.
    labels = pc.if_else(pc.is_in(labels, classes.filter(missing)), None, labels)
    spellings: dict[str, str] = {}
    for name in classes.filter(~missing).to_pylist():
        folded = re.sub(r"\.0*$", "", unicodedata.normalize("NFKC", name).casefold())
        other = spellings.setdefault(folded, name)
        if other != name and (len(folded) > 2 or folded.isdecimal()):
            cells.refuse(
                pc.equal(labels, name),
                f"is another spelling of the class {quote(other)}. Spell them alike, or give "
                "them clearly different names.",
            )
    return without_point_zero(labels)


def label_type(cells: Cells) -> str | None:
    """The labels' integer type. pandas holds integers with gaps as floats."""
    if not pa.types.is_floating(cells.values.type):
        return integer_type(cells.values.type)
    return None if (cells.values.to_numpy(zero_copy_only=False) % 1 > 0).any() else "int64"


def is_list(values: pa.Array) -> bool:
    return isinstance(values, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray)


def vector_parts(cells: Cells) -> list[pa.Array]:
    """A column of vectors, such as embeddings, as a column for each position."""
    lengths = pc.list_value_length(cells.values)
    width = lengths.drop_null()[0].as_py() if lengths.null_count < len(lengths) else 0
    cells.refuse(pc.not_equal(lengths, width), f"is not of length {width} like the first. Pad it.")
    parts = (replace(cells, values=pc.list_element(cells.values, k)) for k in range(width))
    return [clean_text(p) if (v := plain_numbers(p, None)) is None else v for p in parts]


def _parse_plain(text: pa.Array, decimal: str | None) -> pa.Array | None:
    if len(text) > 10_000 and _parse_plain(text[:100], decimal) is None:
        return None  # Arrow is slow to fail on a long column.
    if decimal == "comma":
        if b"." in used_bytes(text):
            return None
        text = pc.replace_substring(text, ",", ".")
    with suppress(pa.ArrowInvalid):
        return text.cast(pa.float64())
    text = pc.ascii_trim_whitespace(text)
    text = pc.if_else(pc.is_in(text, USUAL_MISSING), None, text)
    with suppress(pa.ArrowInvalid):
        first = text.drop_null()[:1].to_pylist()
        truths = first and first[0].lower() in ("true", "false")
        return (text.cast(pa.bool_()) if truths else text).cast(pa.float64())
    return None


def _finite(numbers: pa.Array, cells: Cells) -> pa.Array:
    """NaN becomes null, and infinity is refused."""
    values = numbers.to_numpy(zero_copy_only=False)
    size = np.abs(values)
    if size.max() <= MAX_FEATURE_MAGNITUDE:  # False with a NaN
        return numbers
    cells.refuse(
        size > MAX_FEATURE_MAGNITUDE,
        "is infinite or too large for a feature. Write a finite number, or leave the cell empty.",
    )
    return pa.array(values, from_pandas=True)


def _all_fit(sample: list[str], mark: str) -> bool:
    numbers = (re.sub(r"\s", "", value) for value in sample if re.search(r"\d", value))
    return all(re.fullmatch(NOTATIONS[mark][0], number) for number in numbers)


def _name(cells: Cells) -> str:
    return quote(cells.table.columns[cells.column], 200)
