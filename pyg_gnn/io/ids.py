"""Columns of ids to integer codes. Ids are text: 007 is not 7, and NA is an id."""

from collections.abc import Set
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pyg_gnn.errors import InputError
from pyg_gnn.io.limits import MAX_DISTINCT_IDS, MAX_ID_BYTES
from pyg_gnn.io.table import (
    TEXT,
    Cells,
    byte_lengths,
    cast,
    is_text,
    mask,
    matches,
    raw_text,
    used_bytes,
)

NO_IDS = pa.array([], TEXT)
_NOTHING = ("null", "none", "nan", "nil", "undefined", "(not set)", "(none)", "n/a", "<na>", "\\n")
# What exports write in place of a missing id. Names such as Nan and Nil stay ids.
PLACEHOLDERS = frozenset([*_NOTHING, *map(str.upper, _NOTHING), "Null", "None", "NaN", "#N/A"])
FEW = 100  # Up to here the number of Arrow calls is the cost, not the number of values.
MANY = 100_000  # distinct values in a chunk, past which numbering them twice would not pay
_SHORT_FLOAT = 7  # characters; a float with more, as of GA4's user_pseudo_id, was two numbers
WHOLE = r"-?\d+"
FRACTION = rf"{WHOLE}\.\d*[1-9]\d*"
ROUNDED = r"\d([.,]\d+)?[eE]\+\d\d"
SPREADSHEET_ERROR = r"#(NAME\?|(DIV/0|REF|VALUE|NUM|NULL)!)"

Codes = np.ndarray  # int32 positions in an array of ids, -1 for an empty cell


class IdColumn:
    """Collects a column chunk by chunk, in far less memory than its text takes."""

    def __init__(self) -> None:
        self._varied = False
        self._chunks: list[np.ndarray | pa.DictionaryArray | pa.LargeStringArray] = []
        self._types: set[str | None] = set()

    @property
    def integer_type(self) -> str | None:
        """That of all the cells, if a DataFrame or a Parquet file gave them one."""
        return common_type(*self._types)

    def add(self, cells: Cells) -> None:
        self._types.add(integer_type(cells.values.type))
        numbers = _plain_numbers(cells.values) if len(cells.values) > FEW else None
        if numbers is not None:
            self._chunks.append(numbers)
            return
        text = id_text(cells, required=False)
        if len(text) <= FEW:
            self._chunks.append(text)
        elif self._varied and not text.null_count:  # A chunk has few repeats: no gain yet.
            own = np.arange(len(text), dtype=np.int32)
            self._chunks.append(pa.DictionaryArray.from_arrays(own, text, safe=False))
        else:
            self._chunks.append(encoded := text.dictionary_encode())
            self._varied = len(encoded.dictionary) > max(len(text) // 2, MANY)

    def finish(self, *, ordered: bool = True) -> tuple[pa.LargeStringArray, Codes]:
        """The distinct ids, by length and then text if `ordered`, and the code of every cell."""
        chunks, self._chunks = self._chunks, []
        if not chunks:
            return NO_IDS, np.zeros(0, np.int32)
        only_few = len(chunks) == 1 and isinstance(chunks[0], pa.LargeStringArray)
        if only_few and b".0" not in used_bytes(chunks[0]):
            return _encode_few(chunks[0], ordered)
        chunks = [_encoded(chunk) for chunk in chunks]
        if len(chunks) > 1:
            chunks = [_as_numbers(chunk) for chunk in chunks]
        if all(isinstance(chunk, np.ndarray) for chunk in chunks):
            return _encode_numbers(chunks)
        return _encode_text(chunks, ordered)


def id_text(cells: Cells, *, required: bool = True, amounts: bool = False) -> pa.LargeStringArray:
    """The cells as ids, or as labels that may be `amounts`. A number is spelled as in CSV."""
    if pa.types.is_floating(cells.values.type):
        cells = _whole_numbers(cells)
    text = cells.text()
    if pa.types.is_floating(cells.values.type) and not amounts:
        cells.refuse(
            (byte_lengths(text) > _SHORT_FLOAT) & ~matches(text, WHOLE),
            "is an id that was loaded as a float, which drops its last zeros and digits. Load "
            "the column as text, as with pd.read_csv(..., dtype=str), or quote it in JSON.",
        )
    if required and text.null_count:
        cells.refuse(text.is_null(), "is missing an id. Fill it in, or remove the row.")
    if not pa.types.is_integer(cells.values.type):
        content = used_bytes(text)
        if len(content) > MAX_ID_BYTES:
            cells.refuse(
                byte_lengths(text) > MAX_ID_BYTES,
                f"is longer than the limit of {MAX_ID_BYTES:,} bytes for an id. Shorten it.",
            )
        if b"+" in content:
            problem = "is an id in exponent notation, which loses digits. Export ids as text."
            cells.refuse(matches(text, ROUNDED), problem)
        if b"#" in content:
            problem = "is a spreadsheet's error, expected an id. Mend the formula behind it."
            # #N/A is a value that was not found, which is missing as an empty cell is.
            cells.refuse(matches(text, SPREADSHEET_ERROR + "|#N/A" * required), problem)
    return text


def without_point_zero(ids: pa.LargeStringArray) -> pa.LargeStringArray:
    """Undo 7 becoming 7.0 in a float. Beside an id such as 7.5, 7.0 is an id as any."""
    if b".0" not in used_bytes(ids) or matches(ids, FRACTION).any():
        return ids
    return pc.replace_substring_regex(ids, rf"^({WHOLE})\.0+$", r"\1")


def codes_of(encoded: pa.DictionaryArray) -> Codes:
    return _filled(encoded.indices)


def _filled(codes: pa.Array) -> Codes:
    return (codes.fill_null(-1) if codes.null_count else codes).to_numpy()


def compact(ids: pa.LargeStringArray, codes: Codes) -> tuple[pa.LargeStringArray, Codes]:
    """The `ids` that `codes` name, in the same order, and the codes among those."""
    used = np.zeros(len(ids) + 1, bool)  # the last stands for -1
    used[codes] = True
    if used[:-1].all():
        return ids, codes
    rank = np.cumsum(used, dtype=np.int32) - 1
    rank[-1] = -1
    return ids.filter(used[:-1]), rank[codes]


def are_among(ids: pa.LargeStringArray, names: Set[str]) -> np.ndarray:
    """`pc.is_in` for a few `names`. Few ids begin as one does, so nearly none need be hashed."""
    if len(ids) <= FEW:
        return np.array([value in names for value in ids.to_pylist()], bool)
    offsets, data = raw_text(ids)
    begins_alike = np.zeros(256, bool)
    begins_alike[[ord(name[0]) for name in names]] = True
    found = (
        begins_alike.take(data.take(offsets[:-1], mode="clip"))
        if len(data)
        else np.zeros(len(ids), bool)
    )
    rows = np.flatnonzero(found)
    found[rows] = mask(pc.is_in(ids.take(rows), pa.array(names, TEXT)))
    return found


def integer_type(kind: pa.DataType) -> str | None:
    return str(kind) if pa.types.is_integer(kind) else None


@cache
def common_type(*kinds: Any) -> str | None:
    """The integer type that holds all of `kinds`, if they are integer types and there is one."""
    if not kinds or None in kinds:
        return None
    common = np.result_type(*kinds)
    return common.name if common.kind in "iu" else None


def as_given(ids: pa.Array, kind: str | None) -> pa.Array:
    """`ids` in the type that they came in, so that results join the user's own tables."""
    return ids if kind is None else cast(ids, pa.type_for_alias(kind))


def positions(ids: pa.Array, known: pa.Array) -> Codes:
    """Where each of `ids` stands in `known`, or -1."""
    return _filled(pc.index_in(cast(ids, TEXT), cast(known, TEXT)))


def positions_of_few(ids: pa.Array, known: pa.Array) -> Codes:
    """The same for distinct `ids`, without a hash table of all that are `known`."""
    found, places = positions(known, ids), np.full(len(ids), -1, np.int32)
    places[found[found >= 0]] = np.flatnonzero(found >= 0)
    return places


def _whole_numbers(cells: Cells) -> Cells:
    numbers = cells.values.to_numpy(zero_copy_only=False)
    missing = np.isnan(numbers)
    cells.refuse(
        np.abs(numbers) >= 2.0 ** (np.finfo(numbers.dtype).nmant + 1),
        "is an id that has lost digits as a float. Load the column as text or as integers.",
    )
    if (missing | (numbers == np.floor(numbers))).all():
        numbers = np.where(missing, 0, numbers).astype(np.int64)
    return Cells(pa.array(numbers, mask=missing), cells.table, cells.column, cells.rows)


def _plain_numbers(values: pa.Array) -> np.ndarray | None:
    """The values as integers, if all are natural numbers that would be written back the same."""
    if values.null_count or not (is_text(values) or pa.types.is_integer(values.type)):
        return None
    if is_text(values):
        if not pc.all(pc.ascii_is_decimal(values)).as_py():
            return None
        offsets, data = raw_text(values)
        lengths = byte_lengths(values)
        if lengths.max() > 18 or ((data[offsets[:-1]] == ord("0")) & (lengths > 1)).any():
            return None
        values = values.cast(pa.int64())
    numbers = values.to_numpy()
    if numbers.min() < 0 or numbers.max() >= 2**63:
        return None
    return numbers.astype(np.int32 if numbers.max() < 2**31 else np.int64)


def _encoded(chunk: Any) -> np.ndarray | pa.DictionaryArray:
    return chunk.dictionary_encode() if isinstance(chunk, pa.LargeStringArray) else chunk


def _as_numbers(chunk: np.ndarray | pa.DictionaryArray) -> np.ndarray | pa.DictionaryArray:
    if isinstance(chunk, np.ndarray) or chunk.null_count:
        return chunk
    numbers = _plain_numbers(chunk.dictionary)
    return chunk if numbers is None else numbers[chunk.indices.to_numpy()]


def _encode_few(text: pa.LargeStringArray, ordered: bool) -> tuple[pa.LargeStringArray, Codes]:
    values = text.to_pylist()
    ids = [value for value in dict.fromkeys(values) if value is not None]
    ids = sorted(ids, key=_length_then_text) if ordered else ids
    code = {value: place for place, value in enumerate(ids)}
    codes = np.array([code.get(value, -1) for value in values], np.int32)
    return (text if ids == values else pa.array(ids, TEXT, from_pandas=False)), codes


def _length_then_text(value: str) -> tuple[int, str]:
    return len(value.encode()), value


def _encode_numbers(chunks: list[np.ndarray]) -> tuple[pa.LargeStringArray, Codes]:
    count = sum(map(len, chunks))
    low, high = min(int(c.min()) for c in chunks), max(int(c.max()) for c in chunks)
    if high - low < min(2 * count, MAX_DISTINCT_IDS):  # dense enough for a direct table
        seen = np.zeros(high - low + 1, bool)
        for position, chunk in enumerate(chunks):
            chunks[position] = (chunk - np.int64(low)).astype(np.int32)
            seen[chunks[position]] = True
        distinct, rank = np.flatnonzero(seen) + low, np.cumsum(seen, dtype=np.int32) - 1
    else:
        kind = pa.int32() if high < 2**31 else pa.int64()
        encoded = pa.chunked_array([cast(pa.array(c), kind) for c in chunks]).dictionary_encode()
        chunks[:] = [chunk.indices.to_numpy() for chunk in encoded.chunks]
        distinct = encoded.chunk(0).dictionary.to_numpy()
        order = np.argsort(distinct)
        distinct, rank = distinct[order], _ranks(order)[:-1]
    codes, stop = np.empty(count, np.int32), count
    while chunks:  # Each chunk is freed as soon as it is used.
        chunk = chunks.pop()
        codes[stop - len(chunk) : stop] = rank[chunk]
        stop -= len(chunk)
    return pa.array(distinct).cast(TEXT), codes


def _encode_text(
    chunks: list[np.ndarray | pa.DictionaryArray], ordered: bool
) -> tuple[pa.Array, Codes]:
    encoded = [
        pa.array(chunk).cast(TEXT).dictionary_encode() if isinstance(chunk, np.ndarray) else chunk
        for chunk in chunks
    ]
    chunks.clear()
    if len(encoded) > 1:
        encoded = pa.chunked_array(encoded).unify_dictionaries().chunks
    spellings = encoded[0].dictionary
    indices = [codes_of(chunk) for chunk in encoded]
    del encoded
    codes = np.concatenate(indices)
    if (ids := without_point_zero(spellings)) is not spellings:  # 7 and 7.0 are now one
        merged = ids.dictionary_encode()
        ids, codes = merged.dictionary, np.append(merged.indices, np.int32(-1))[codes]
    if len(ids) <= 1 or not ordered:
        return ids, codes
    ids, order = by_length_then_text(ids)
    return ids, _ranks(order)[codes]


def by_length_then_text(ids: pa.LargeStringArray) -> tuple[pa.LargeStringArray, np.ndarray]:
    """The ids sorted, and where each came from."""
    if len(ids) <= FEW:
        spelled = ids.to_pylist()
        places = sorted(range(len(ids)), key=lambda k: _length_then_text(spelled[k]))
        return pa.array([spelled[k] for k in places], TEXT, from_pandas=False), np.array(places)
    # Comparing strings all over memory is slow: first bring them close by eight bytes.
    low, high = (text.encode() for text in pc.min_max(ids).as_py().values())
    shared = next((k for k, byte in enumerate(low) if byte != high[k]), len(low))
    offsets, data = raw_text(ids)
    key = np.zeros(len(ids), np.uint64)
    for byte in range(shared, shared + 8):
        at = offsets[:-1] + byte
        key = key << np.uint64(8) | data.take(at, mode="clip") * (at < offsets[1:])
    order = np.argsort(key)
    order = order[pc.array_sort_indices(ids.take(order)).to_numpy()]
    order = order[np.argsort(byte_lengths(ids).astype(np.uint16)[order], kind="stable")]
    return ids.take(order), order


def _ranks(order: np.ndarray) -> np.ndarray:
    """The inverse of a permutation, and a last entry that maps -1 to itself."""
    if len(order) > MAX_DISTINCT_IDS:
        raise InputError(f"There are over {MAX_DISTINCT_IDS:,} distinct ids. Split the data.")
    rank = np.empty(len(order) + 1, np.int32)
    rank[order] = np.arange(len(order), dtype=np.int32)
    rank[-1] = -1
    return rank
