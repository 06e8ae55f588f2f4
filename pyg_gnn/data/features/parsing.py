"""Columns of features: numbers however they are written, and text."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyg_gnn.io.limits import MAX_FEATURE_MAGNITUDE
from pyg_gnn.io.options import ReadOptions
from pyg_gnn.io.table import (
    SAMPLE_ROWS,
    Cells,
    Table,
    cast,
    is_text,
    mask,
    matches,
    quote,
    used_bytes,
)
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
# A plain space is not among these: it also parts the words of a text, and words may be numbers.
THOUSANDS_GAP = r"[\x{a0}\x{2009}\x{202f}\x{2019}'](\d\d\d)"
SPACED_THOUSANDS = r"\p{Sc}? ?[-+]?(\d{1,3}|[1-9]\d?\d?( \d\d\d){1,4})([.,]\d+)? ?[\p{Sc}%]?"
NUMBER = rf"[-+]?(\d+\.?\d*|\.\d+){EXPONENT}"
VECTOR = rf"[\[({{]?\s*(({NUMBER}|nan)([\s,;]+({NUMBER}|nan))*)?[\s,]*[\])}}]?"
_NUMBER_LIKE = re.compile(
    r"(?i)\d|^\W*(y|yes|no|true|false|inf.*|none|missing|n/?a?|nan|null|)\W*$"
)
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


def required_numbers(cells: Cells, options: ReadOptions) -> np.ndarray:
    """Float32, NaN where a cell is empty, of a column that must hold numbers."""
    decimal = options.decimal or guess_decimal_mark(cells.table)
    if (values := plain_numbers(cells, decimal)) is None:
        values = numbers_or_text(cells, decimal)
    if is_text(values):
        cells.refuse(values.is_valid(), "is in a column of text, expected numbers.")
    return values.cast(pa.float32(), safe=False).to_numpy(zero_copy_only=False)


def split_vectors(cells: Cells, decimal: str | None, *, as_text: bool) -> dict[str, pa.Array]:
    """A whole column that is not plain, by name. One of vectors gives a part for each position."""
    name = cells.table.columns[cells.column]
    as_text = as_text or _is_plainly_words(cells)
    cells = cells if as_text else _written_vectors(cells)
    if is_list(cells.values) and not is_text(cells.values.values):
        return {f"{name}[{k}]": part for k, part in enumerate(vector_parts(cells))}
    return {name: clean_text(cells) if as_text else numbers_or_text(cells, decimal)}


def numbers_or_text(cells: Cells, decimal: str | None) -> pa.Array:
    """A whole column that is not plain: floats if it holds numbers as people write them."""
    text = clean_text(cells)
    spelled = _as_digits(text)
    head = spelled.drop_null()[:1000]
    if (
        len(head)
        and matches(head, rf"{MISSING_NUMBER}|true|false|[^\pL]*(e[-+]?\d+)?").mean() < 0.5
    ):
        return text
    spelled = pc.utf8_normalize(pc.replace_substring_regex(spelled, THOUSANDS_GAP, r"\1"), "NFKC")
    scale = np.where(mask(pc.match_substring(spelled, "%")), 100.0, 1.0)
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
    return _finite(pc.divide(spelled.cast(pa.float64()), scale), cells)


def holds_dates(cells: Cells) -> bool:
    """Whether all the values are dates or times."""
    if pa.types.is_timestamp(cells.values.type) or pa.types.is_date(cells.values.type):
        return True
    if not is_text(cells.values) or not looks_like_dates(cells.table.sample(cells.column)):
        return False
    text = cells.text().drop_null()
    return bool(matches(text, f"{WRITTEN_TIME}|{MISSING_NUMBER}").all())


def days_since_1970(cells: Cells, options: ReadOptions) -> pa.Array:
    """Dates as numbers, which a model can compare."""
    filled = mask(cells.values.is_valid())
    if is_text(cells.values):
        filled = mask(cells.text().is_valid()) & ~matches(cells.text(), MISSING_NUMBER)
    days = np.full(len(filled), np.nan)
    if filled.any():
        times = TimeColumn(options)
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


def is_list(values: pa.Array) -> bool:
    return isinstance(values, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray)


def vector_parts(cells: Cells) -> list[pa.Array]:
    """A column of vectors, such as embeddings, as a column for each position."""
    lengths = pc.list_value_length(cells.values)
    width = lengths.drop_null()[0].as_py() if lengths.null_count < len(lengths) else 0
    cells.refuse(
        pc.not_equal(lengths, width),
        f"is not of length {width} like the first. Pad it, or read the column as words with "
        f"--set read.text_columns={_name(cells)}.",
    )
    parts = (replace(cells, values=pc.list_element(cells.values, k)) for k in range(width))
    return [clean_text(p) if (v := plain_numbers(p, None)) is None else v for p in parts]


def _is_plainly_words(cells: Cells) -> bool:
    """A look at the first values, which spares most columns of text every pattern of numbers."""
    first = set(cells.values[:SAMPLE_ROWS].to_pylist()) - {None} if is_text(cells.values) else set()
    return bool(first) and not any(_NUMBER_LIKE.search(value) for value in first)


def _all_are(text: pa.Array, pattern: str) -> bool:
    """Whether every value that is there matches. The first ones spare most columns the pass."""
    values = text.drop_null()
    wanted = f"(?:{pattern})|{MISSING_NUMBER}"
    return all(matches(part, wanted).all() for part in (values[:100], values[100:]))


def _as_digits(text: pa.Array) -> pa.Array:
    """Respell what is a number only if the whole column is written so: yes, 12 kg and 1 200."""
    if _all_are(text, "(?i)y(es)?|no?|true|false"):
        return pc.replace_substring_regex(
            pc.replace_substring_regex(text, "(?i)^y(es)?$", "1"), "(?i)^no?$", "0"
        )
    first = "".join(text.drop_null()[:1].to_pylist())
    unit = re.fullmatch(r"[-+]?[\d ,.]*\d( [^\W\d]{1,4})", first)
    if unit and _all_are(text, rf"[-+]?[\d ,.]*\d{unit[1]}"):
        text = pc.replace_substring(text, unit[1], "")
    # Three or more codes of three digits each, such as 101 202 303, may as well be words.
    if _all_are(text, SPACED_THOUSANDS) and not _all_are(text, r"\d{3}( \d{3})*"):
        return pc.replace_substring(text, " ", "")
    if _all_are(text, r"[1-9]\d\d( \d{3})?"):
        return pc.replace_substring(text, " ", "")
    return text


def _written_vectors(cells: Cells) -> Cells:
    """Text such as `[0.1, -0.2]` as lists. Sets of whole numbers, such as tags, stay words."""
    if not is_text(cells.values) or not _all_are(text := cells.text(), VECTOR):
        return cells
    bracketed = matches(text, r"(?s)[\[{].*|\(.*, .*").any()  # (1,234) is an amount
    if not bracketed and not matches(text, r"(?s).*\..*[\s,;].*\..*").any():
        return cells
    inner = pc.utf8_trim(text, "[](){}, \t\n")
    inner = pc.if_else(matches(inner, f"{MISSING_NUMBER}|"), None, inner)
    lists = pc.split_pattern_regex(inner, r"[\s,;]+")
    lengths = pc.list_value_length(lists).drop_null().to_numpy()
    ragged, whole = len(np.unique(lengths)) != 1, not re.search(b"[-.]", used_bytes(text))
    first = lists.drop_null()[:SAMPLE_ROWS].to_pylist()
    sets = len(first) >= 20 and all(len(set(items)) == len(items) for items in first)
    if (whole and (ragged or sets)) or (ragged and not bracketed):
        return cells
    return replace(cells, values=lists.cast(pa.list_(pa.float64())))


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
