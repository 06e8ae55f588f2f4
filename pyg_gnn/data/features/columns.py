"""The feature columns of any table, before anything is fitted to them. N is the number of rows."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp
import torch

from pyg_gnn.errors import InputError
from pyg_gnn.io.roles import simplify
from pyg_gnn.io.table import TEXT, byte_lengths, quote_some
from pyg_gnn.storage.tensors import Meta, Tensors, pack_text, unpack_text

Matrix: TypeAlias = np.ndarray | sp.csr_array

SPARSE_SHARE = 0.1  # Numbers are stored sparse if fewer than this share of them is not zero.
_CHUNK_ROWS = 4096


class TokenSets(NamedTuple):
    """Row `i` has the tokens `names[codes[ptr[i]:ptr[i + 1]]]`."""

    ptr: np.ndarray
    codes: np.ndarray
    names: pa.Array


@dataclass(frozen=True, kw_only=True)
class Columns:
    ids: pa.LargeStringArray  # [N] as the user wrote them; nulls if the rows have none
    numbers: Matrix  # [N, F] float32, NaN where missing
    number_names: list[str] | None = None  # None: the columns of a matrix, known by position
    date_names: list[str] = field(default_factory=list)  # those that are days since 1970
    texts: dict[str, pa.LargeStringArray] = field(default_factory=dict)  # [N] "" where missing

    @staticmethod
    def of(ids: pa.Array, features: pa.Table, date_names: list[str]) -> "Columns":
        """From what `read_features` gives."""
        names, texts = numbers_and_texts(features)
        return Columns(
            ids=ids,
            numbers=_matrix(features.select(names)) if names else np.zeros((len(ids), 0), "f4"),
            number_names=names,
            date_names=date_names,
            texts={name: features[name].fill_null("").combine_chunks() for name in texts},
        )

    @property
    def stand_ins(self) -> dict[str, TokenSets]:
        """What describes a row if no column does."""
        return {}

    def take(self, rows: np.ndarray | slice) -> Self:
        """`rows` is a mask, some positions, or a slice."""

        def of(column: pa.Array) -> pa.Array:
            if isinstance(rows, slice):
                return column[rows]
            return column.filter(rows) if rows.dtype == bool else column.take(rows)

        texts = {name: of(column) for name, column in self.texts.items()}
        return replace(self, ids=of(self.ids), numbers=self.numbers[rows], texts=texts)

    def pack(self) -> tuple[Tensors, Meta]:
        if isinstance(self.numbers, np.ndarray):
            arrays = {"numbers": self.numbers}
        else:
            arrays = {part: getattr(self.numbers, part) for part in ("data", "indices", "indptr")}
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
        for position, column in enumerate(self.texts.values()):
            tensors |= pack_text(f"text{position}", column)
        meta: Meta = {"number_names": self.number_names, "date_names": self.date_names}
        return tensors, meta | {"shape": self.numbers.shape, "texts": list(self.texts)}

    @staticmethod
    def unpacked(tensors: Tensors, meta: Meta) -> dict[str, Any]:
        """The fields that `pack` holds, which are all but the ids."""
        if "numbers" in tensors:
            numbers = tensors["numbers"].numpy()
        else:
            parts = tuple(tensors[name].numpy() for name in ("data", "indices", "indptr"))
            numbers = sp.csr_array(parts, tuple(meta["shape"]))
        texts = {name: unpack_text(f"text{i}", tensors) for i, name in enumerate(meta["texts"])}
        names = {key: meta[key] for key in ("number_names", "date_names")}
        return {"numbers": numbers, "texts": texts, **names}

    def without(self, names: Collection[str]) -> Self:
        kept = [i for i, name in enumerate(self.number_names or []) if name not in names]
        all_kept = len(kept) == len(self.number_names or [])
        return replace(
            self,
            numbers=self.numbers if all_kept else self.numbers[:, kept],
            number_names=self.number_names and [self.number_names[i] for i in kept],
            date_names=[name for name in self.date_names if name not in names],
            texts={name: column for name, column in self.texts.items() if name not in names},
        )

    def spelled_as(self, names: set[str]) -> Self:
        """A column such as `Sign-up Date` is renamed if `names` has it as `signup_date`."""
        found = {*(self.number_names or []), *self.texts}
        wanted, offered = _by_simple_name(names - found), _by_simple_name(found - names)
        new = {offered[key]: wanted[key] for key in wanted.keys() & offered.keys()}
        return replace(
            self,
            number_names=self.number_names and [new.get(name, name) for name in self.number_names],
            date_names=[new.get(name, name) for name in self.date_names],
            texts={new.get(name, name): column for name, column in self.texts.items()},
        )

    def require(self, numbers: list[str], texts: list[str], dates: list[str] | None) -> None:
        """Refuse a column that is missing, or of another kind. `dates` are among the `numbers`."""
        for name in set(numbers) & self.texts.keys():
            row = pc.match_substring_regex(self.texts[name], r"[^\d\s.,+-]").index(True).as_py()
            called = self.ids[row].as_py() or row + 1
            raise InputError(
                f"Column {name!r} held numbers in training, but the row {called!r} "
                f"has {self.texts[name][row].as_py()!r}. Write a number there, or nothing."
            )
        found = dict.fromkeys(self.number_names or [])
        missing = [name for name in numbers if name not in found]
        if missing := missing + [name for name in texts if name not in self.texts]:
            raise InputError(
                f"The model was trained with the columns {quote_some(missing)}, which these rows "
                f"lack. They have {quote_some([*found, *self.texts]) or 'no named features'}. "
                "Add or rename the columns, or train a model on this data."
            )
        if dates is not None and (changed := set(dates) ^ (set(self.date_names) & set(numbers))):
            for name in sorted(changed.difference(self.empty_names())):
                then, now = ("dates", "numbers") if name in dates else ("numbers", "dates")
                raise InputError(
                    f"Column {name!r} held {then} in training, and holds {now} here. A spreadsheet "
                    f"may have changed its format: save it as {then}."
                )

    def empty_names(self) -> list[str]:
        """The columns in which every value is missing."""
        texts = [name for name, column in self.texts.items() if not byte_lengths(column).any()]
        if not self.number_names:
            return texts
        suspects = np.flatnonzero(_count_gaps(self.numbers[:1]))
        empty = suspects[_count_gaps(self.numbers[:, suspects]) == len(self.ids)]
        return [self.number_names[i] for i in empty] + texts


def numbers_and_texts(features: pa.Table) -> tuple[list[str], list[str]]:
    """The names of the columns of each kind."""
    numbers = [column.name for column in features.schema if pa.types.is_floating(column.type)]
    return numbers, [column.name for column in features.schema if column.type == TEXT]


def dense(matrix: Matrix) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def _matrix(numbers: pa.Table) -> Matrix:
    """A chunk at a time, so that the float64 values are never all copied."""
    filled = sum(np.count_nonzero(column.to_numpy()) for column in numbers.columns)
    batches = filter(len, numbers.to_batches(_CHUNK_ROWS))
    chunks = (batch.to_tensor(null_to_nan=True).to_numpy() for batch in batches)
    if filled < SPARSE_SHARE * numbers.num_rows * numbers.num_columns:
        return sp.vstack([sp.csr_array(chunk, dtype=np.float32) for chunk in chunks], "csr")
    matrix, start = np.empty(numbers.shape, np.float32), 0
    for chunk in chunks:
        matrix[start : start + len(chunk)] = chunk
        start += len(chunk)
    return matrix


def _count_gaps(numbers: Matrix) -> np.ndarray:
    return (numbers != numbers).sum(0)  # only NaN differs from itself, in a sparse matrix too


def _by_simple_name(names: set[str]) -> dict[str, str]:
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(simplify(name), []).append(name)
    return {key: group[0] for key, group in groups.items() if key and len(group) == 1}
