"""Any table's columns to a feature matrix, by rules that are fitted once and then kept."""

import json
from collections.abc import Collection
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import scipy.sparse as sp
import torch
from numpy.typing import NDArray
from torch import Tensor

from pyg_gnn.data.features.columns import Columns, Matrix, dense
from pyg_gnn.data.features.reading import TrainedColumns
from pyg_gnn.data.features.tails import Tail, compress_tails, find_tails
from pyg_gnn.data.features.tokens import TokenVocabulary, fit_vocabularies, idf, unit_rows
from pyg_gnn.data_check import DataCheck
from pyg_gnn.errors import InputError
from pyg_gnn.io.table import quote_some, thinned
from pyg_gnn.ops import CSR
from pyg_gnn.storage.tensors import Tensors, pack_text, unpack_text

Scaling = Literal["auto", "tfidf", "rows", "none"]

_FITTED_VALUES = 1 << 24  # statistics come from evenly spaced rows that hold about this many
_CHUNK_VALUES = 1 << 20
_BAG_WIDTH = 32  # so many binary or mostly zero columns are treated like the words of a text
_CLIP = 10.0  # standard deviations
_DENSE_WIDTH, _DENSE_SHARE = 64, 0.25  # features that are narrower or fuller are kept dense


@dataclass(frozen=True, kw_only=True)
class FeatureEncoder:
    """The features are, in order: the bag, the other numbers, their missing flags, the tokens.

    With `scaling="auto"` a binary bag's rows have length one and other numbers are standardised;
    "tfidf" first weights the bag's columns by IDF. With "none" all numbers are the bag, as they
    are, and "rows" makes each row of that sum to one.
    """

    scaling: Scaling
    names: list[str] | None  # of the numeric columns
    in_bag: list[bool]  # this and the next three have an entry for each numeric column
    centre: list[float]
    scale: list[float]
    has_gaps: list[bool]
    vocabularies: list[TokenVocabulary]
    amounts: bool = False  # the bag is not binary, so its rows keep their sizes
    date_names: list[str] | None = None  # None if that is not known
    tails: list[Tail] = field(default_factory=list)  # the columns that are compressed first

    @classmethod
    def fit(
        cls,
        table: Columns,
        rows: NDArray[np.int64],
        scaling: Scaling = "auto",
        stand_ins: Collection[str] | None = None,
    ) -> Self:
        """Look at `rows` only. Of the table's `stand_ins`, those named may be used; or all."""
        stride = max(1, min(table.numbers.size // _FITTED_VALUES, len(rows) // 10_000))
        sample = table.numbers[rows[::stride]]
        tails = find_tails(sample) if scaling in ("auto", "tfidf") else []
        sample = compress_tails(sample, tails).astype(np.float64)
        entries = _values(sample)
        gaps = _replace_values(sample, np.isnan(entries)).sum(0)
        entries[np.isnan(entries)] = 0
        known, filled = np.maximum(sample.shape[0] - gaps, 1), (sample != 0).sum(0)
        in_bag = np.ones(len(filled), bool)
        centre, scale = np.zeros(len(filled)), np.ones(len(filled))
        amounts = False
        if scaling in ("auto", "tfidf"):
            in_bag = (gaps == 0) & ((4 * filled <= known) | ((sample == 1).sum(0) == filled))
            in_bag &= in_bag.sum() >= _BAG_WIDTH
            typical = np.sqrt((sample * sample).sum(0) / np.maximum(filled, 1))
            scale = idf(filled, sample.shape[0]) if scaling == "tfidf" else scale
            scale /= np.where(typical > 0, typical, 1)
            amounts = scaling == "auto" and bool((in_bag & ((sample == 1).sum(0) < filled)).any())
            if amounts:  # a row's length is one on average
                scale /= np.sqrt(filled[in_bag].sum() / sample.shape[0])
            rest = dense(sample[:, ~in_bag])
            centre[~in_bag] = mean = rest.sum(0) / known[~in_bag]
            squares = ((rest - mean) ** 2).sum(0) - gaps[~in_bag] * mean**2
            spread = np.sqrt(squares.clip(0) / known[~in_bag])
            scale[~in_bag] = 1 / np.where(spread > 1e-7 * np.abs(mean), spread, np.inf)
            for column, *_ in tails:  # Most of its values are near one already: do not shrink them.
                scale[column] = scale[column] if in_bag[column] else max(scale[column], 1.0)
        return cls(
            scaling=scaling,
            names=table.number_names,
            in_bag=in_bag.tolist(),
            centre=centre.tolist(),
            scale=scale.tolist(),
            has_gaps=(gaps > 0).tolist(),
            vocabularies=fit_vocabularies(table, rows, () if scale.any() else stand_ins),
            amounts=amounts,
            date_names=table.date_names,
            tails=tails,
        )

    def grown(self, table: Columns, rows: NDArray[np.int64], least: int = 1) -> Self:
        """With a feature too for each new token that at `least` so many of `rows` have."""
        table = table.spelled_as(self._used)
        return replace(self, vocabularies=[v.grown(table, rows, least) for v in self.vocabularies])

    def pack(self, name: str) -> Tensors:
        return pack_text(name, pa.array([json.dumps(asdict(self))]))

    @classmethod
    def unpack(cls, name: str, tensors: Tensors) -> Self:
        fields = json.loads(unpack_text(name, tensors)[0].as_py())
        return cls(
            **fields | {"vocabularies": [TokenVocabulary(**v) for v in fields["vocabularies"]]}
        )

    @property
    def text_columns(self) -> list[str]:
        return [v.column for v in self.vocabularies if v.kind in ("category", "words")]

    @property
    def columns(self) -> TrainedColumns:
        return TrainedColumns(self.names or [], self.text_columns)

    @property
    def feature_names(self) -> list[str]:
        names = [*map(self._name_of, range(len(self.in_bag)))]
        order = np.argsort(np.logical_not(self.in_bag), kind="stable")
        flags = [f"{names[i]} is missing" for i in np.flatnonzero(self.has_gaps)]
        tokens = [f"{v.column}: {token}" for v in self.vocabularies for token in v.tokens]
        return [names[i] for i in order] + flags + tokens

    def check(self, table: Columns) -> DataCheck:
        """How the columns of `table` are used."""
        table, dates = table.spelled_as(self._used), self.date_names or []
        numeric = [] if self.names is None else table.number_names or []
        dated = set(dates)
        kinds = {
            "read as numbers": [name for name in self.names or [] if name not in dated],
            "read as dates": dates,
            "read as categories": [v.column for v in self.vocabularies if v.kind == "category"],
            "read as words": [v.column for v in self.vocabularies if v.kind == "words"],
            "with far outliers, compressed": [self._name_of(column) for column, *_ in self.tails],
            "not used": [name for name in (*numeric, *table.texts) if name not in self._used],
            "that are empty": [name for name in table.empty_names() if name in self._used],
        }
        check = DataCheck()
        for kind, names in kinds.items():
            check.count(f"feature columns {kind} ({quote_some(names, 4)})", len(names))
        if empty := kinds["that are empty"]:
            check.attention.append(f"These feature columns have no values: {quote_some(empty)}.")
        return check

    def encode(self, table: Columns, check: DataCheck | None = None) -> Tensor | CSR:
        """[N, features] float32; a `CSR` if it is wide and mostly zero.

        With a `check`, values unlike training's are counted there, or refused if nearly all are.
        """
        return join_blocks(self.blocks(table, check))

    def blocks(self, table: Columns, check: DataCheck | None = None) -> list[Matrix]:
        """The features in several matrices, side by side."""
        table = table.spelled_as(self._used)
        tokens = (vocabulary.encode(table, check) for vocabulary in self.vocabularies)
        return [*self._number_blocks(self._aligned_numbers(table), check), *tokens]

    def dense_numbers(self, numbers: np.ndarray) -> np.ndarray:
        """The features of the numeric columns alone, which are in the order of `names`."""
        return np.hstack([dense(block) for block in self._number_blocks(numbers, None)])

    def _number_blocks(self, numbers: Matrix, check: DataCheck | None) -> list[Matrix]:
        numbers, in_bag = compress_tails(numbers, self.tails), np.array(self.in_bag, bool)
        standardised = self._standardised(_columns(numbers, ~in_bag), ~in_bag)
        if check is not None:
            self._check_range(standardised, np.flatnonzero(~in_bag), check)
        return [
            self._bag(_columns(numbers, in_bag), in_bag),
            standardised,
            np.isnan(dense(_columns(numbers, np.array(self.has_gaps, bool)))).astype(np.float32),
        ]

    def require(self, table: Columns) -> None:
        """Refuse a table that lacks the columns of training."""
        table.spelled_as(self._used).require(self.names or [], self.text_columns, self.date_names)
        if self.names is None and table.numbers.shape[1] != len(self.in_bag):
            raise InputError(
                f"These rows have {table.numbers.shape[1]:,} numeric features, but the model was "
                f"trained on {len(self.in_bag):,}. Use the same features, or train a new model."
            )

    @cached_property
    def _used(self) -> set[str]:
        return {*(self.names or []), *self.text_columns}

    def _name_of(self, column: int) -> str:
        return self.names[column] if self.names else f"feature {column}"

    def _check_range(self, standardised: np.ndarray, columns: np.ndarray, check: DataCheck) -> None:
        sample = thinned(standardised, 1000)
        if len(far := columns[(np.abs(sample) >= _CLIP).mean(0) > 0.5]):
            check.attention.append(
                f"Most values of {quote_some([*map(self._name_of, far)])} lie far outside those of "
                "training. Check their units."
            )

    def _aligned_numbers(self, table: Columns) -> Matrix:
        """The numeric columns in the order of training. Columns that were not there are unused."""
        self.require(table)
        if self.names is not None:
            found = {name: i for i, name in enumerate(table.number_names or [])}
            order = [found[name] for name in self.names]
            return table.numbers if self.names == table.number_names else table.numbers[:, order]
        return table.numbers

    def _bag(self, numbers: Matrix, columns: NDArray[np.bool_]) -> Matrix:
        if not columns.any() and isinstance(numbers, np.ndarray):
            return numbers
        scale = np.array(self.scale, np.float32)[columns]
        if isinstance(numbers, np.ndarray) and np.count_nonzero(numbers) > numbers.size // 4:
            bag = np.nan_to_num(numbers) * scale
        else:
            bag = sp.csr_array(numbers, copy=True)
            bag.data = np.nan_to_num(bag.data) * scale[bag.indices]
        if self.scaling == "none" or self.amounts:
            return bag
        return unit_rows(bag, 1 if self.scaling == "rows" else 2)

    def _standardised(self, numbers: Matrix, columns: NDArray[np.bool_]) -> np.ndarray:
        centre, scale = (
            torch.tensor(np.array(v)[columns]).float() for v in (self.centre, self.scale)
        )
        source = torch.from_numpy(dense(numbers))
        out = torch.empty(source.shape)
        rows = max(1, _CHUNK_VALUES // max(1, source.shape[1]))
        for raw, part in zip(source.split(rows), out.split(rows), strict=True):
            torch.sub(raw, centre, out=part).mul_(scale).nan_to_num_().clamp_(-_CLIP, _CLIP)
        return out.numpy()


def join_blocks(blocks: list[Matrix]) -> Tensor | CSR:
    blocks = [block for block in blocks if block.shape[1]] or blocks[:1]
    width = sum(block.shape[1] for block in blocks)
    filled = sum(block.size for block in blocks)  # SciPy counts stored values
    if width <= _DENSE_WIDTH or filled > _DENSE_SHARE * width * blocks[0].shape[0]:
        parts = [dense(block) for block in blocks]
        return torch.from_numpy(parts[0] if len(parts) == 1 else np.hstack(parts)).contiguous()
    matrix = sp.hstack([sp.csr_array(block) for block in blocks], "csr").sorted_indices()
    rowptr, col = (torch.from_numpy(a).long() for a in (matrix.indptr, matrix.indices))
    return CSR(rowptr, col, torch.from_numpy(matrix.data), width, check=False)


def _columns(matrix: Matrix, chosen: NDArray[np.bool_]) -> Matrix:
    return matrix if chosen.all() else matrix[:, np.flatnonzero(chosen)]


def _values(matrix: Matrix) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.data


def _replace_values(matrix: Matrix, values: np.ndarray) -> Matrix:
    if isinstance(matrix, np.ndarray):
        return values
    return sp.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)
