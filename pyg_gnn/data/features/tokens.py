"""Sparse features from tokens: categories, words, and what stands in for absent features."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal, Self
from unicodedata import category

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp
from numpy.typing import NDArray

from pyg_gnn.data.features.columns import Columns, Matrix
from pyg_gnn.data_check import DataCheck
from pyg_gnn.errors import InputError
from pyg_gnn.io.ids import FEW, positions
from pyg_gnn.io.table import mask, quote, used_bytes

Kind = Literal["category", "words", "neighbors", "degree"]

MAX_TOKENS = 50_000  # for each column, the most frequent
_MIN_ROWS = 2  # a token of one row says nothing about any other
_FEW_VALUES = 50  # a column with no more is a category, even if its values have several words
_ENOUGH_VALUES = 20  # fewer may all be new by chance
_LEAST_KNOWN = 0.05  # of a column's values
_NOTABLE_UNKNOWN = {"category": 0.25, "words": 0.75, "neighbors": 0.75}  # Many words are rare.
_STAND_INS: dict[str, Kind] = {"neighbour": "neighbors", "degree": "degree"}
_TRUTHS = {"true": "yes|y|t|true|1", "false": "no|n|f|false|0"}


@dataclass(frozen=True, kw_only=True)
class TokenVocabulary:
    """A feature for each token. Tokens that it has not seen are ignored."""

    column: str
    kind: Kind
    tokens: list[str]
    weights: list[float]

    def encode(self, table: Columns, check: DataCheck | None = None) -> sp.csr_array:
        """[N, tokens], with rows of length one. With a `check`, unknown values are looked into."""
        present, found = _tokenise(table, self.column, self.kind)
        place = self._places(found)
        known = np.flatnonzero(place >= 0)
        weights = np.array(self.weights, np.float32)[place[known]]
        rename = sp.csr_array((weights, (known, place[known])), (len(found), len(self.tokens)))
        encoded = unit_rows(present @ rename, 2)
        if check is not None and self.kind != "degree" and self.tokens:
            self._check_unknown(present, found, place, check)
        return encoded

    def in_at_least(self, least: int, total: int) -> Self:
        """With the tokens that were in at `least` so many of the `total` rows of its fit."""
        kept = int((np.array(self.weights) <= idf(np.array(least - 0.5), total)).sum())
        return self.first(kept)

    def first(self, count: int) -> Self:
        return replace(self, tokens=self.tokens[:count], weights=self.weights[:count])

    def grown(self, table: Columns, rows: NDArray[np.int64], least: int) -> Self:
        """With the new tokens that at `least` so many of `rows` have, at the end.

        A known one in another spelling is not new.
        """
        if self.column not in table.texts and self.kind not in _STAND_INS.values():
            return self
        found = _fit(table, rows, self.column, self.kind).in_at_least(least, len(rows))
        is_new = self._places(pa.array(found.tokens, pa.large_string())) < 0
        new = np.flatnonzero(is_new)[: MAX_TOKENS - len(self.tokens)]
        tokens, weights = [found.tokens[k] for k in new], [found.weights[k] for k in new]
        return replace(self, tokens=self.tokens + tokens, weights=self.weights + weights)

    def _places(self, found: pa.Array) -> np.ndarray:
        """[found] each one's position among the tokens, or -1."""
        tokens = pa.array(self.tokens, pa.large_string())
        place = positions(found, tokens)
        if self.kind == "category" and (place < 0).any():
            place = np.where(place < 0, positions(canonical(found), canonical(tokens)), place)
        return place

    def _check_unknown(
        self, present: sp.csr_array, found: pa.Array, place: np.ndarray, check: DataCheck
    ) -> None:
        count = np.bincount(present.indices, minlength=len(found)) * mask(pc.not_equal(found, ""))
        unknown, total = count * (place < 0), int(count.sum())
        what = "neighbours" if self.kind == "neighbors" else f"values of {quote(self.column)}"
        # The weights tell how many known tokens a training row had. Names and ids have few.
        was_covered = np.exp(1 - np.array(self.weights)).sum() > 0.5
        enough = total >= (1 if self.kind == "neighbors" else _ENOUGH_VALUES)
        if was_covered and enough and unknown.sum() > (1 - _LEAST_KNOWN) * total:
            remedy = (
                "A model without features knows nodes by their ids: use those of its training, "
                "or train on this graph."
                if self.kind == "neighbors"
                else "Spell them as in training, or do without the column with "
                f"--set read.ignored_columns={self.column}."
            )
            raise InputError(
                f"The model knows next to none of the {what}: it was trained on ones such as "
                f"{quote(self.tokens[0])}, and these are such as "
                f"{quote(found[int(unknown.argmax())])}. {remedy}"
            )
        notable = was_covered and unknown.sum() > _NOTABLE_UNKNOWN[self.kind] * total
        label = f"{what} not seen in training"
        check.count(label, unknown.sum(), of=total * notable, meaning="They count as missing.")


def fit_vocabularies(
    table: Columns, rows: NDArray[np.int64], stand_ins: Collection[str] | None
) -> list[TokenVocabulary]:
    """One for each text column. Without any, one for each of the `stand_ins`; None is all."""
    vocabularies = [
        _fit(table, rows, name, _kind(column.take(rows))) for name, column in table.texts.items()
    ]
    vocabularies = [vocabulary for vocabulary in vocabularies if vocabulary.tokens]
    if vocabularies:
        return vocabularies
    names = table.stand_ins if stand_ins is None else stand_ins
    return [_fit(table, rows, name, _STAND_INS[name]) for name in names]


def idf(count: np.ndarray, total: int) -> np.ndarray:
    """The smoothed inverse document frequency of tokens that are in `count` of `total` rows."""
    return np.log((1 + total) / (1 + count)) + 1


def unit_rows(matrix: Matrix, power: int) -> Matrix:
    """Scale the rows, in place, to a `power`-norm of one."""
    length = (abs(matrix).astype(np.float64) ** power).sum(1) ** (1 / power)
    length[length == 0] = 1
    if isinstance(matrix, np.ndarray):
        matrix /= length[:, None]
    else:
        matrix.data /= np.repeat(length, np.diff(matrix.indptr))
    return matrix


def _kind(column: pa.Array) -> Kind:
    values = pc.unique(column)
    if len(values) <= min(_FEW_VALUES, len(column) // 2):
        return "category"
    wordy = pc.mean(pc.match_substring_regex(values, r"[\pL\pN][^\pL\pN\pM_]+[\pL\pN]")).as_py()
    return "words" if wordy > 0.25 else "category"


def _fit(table: Columns, rows: NDArray[np.int64], column: str, kind: Kind) -> TokenVocabulary:
    present, found = _tokenise(table, column, kind)
    count = np.bincount(present[rows].indices, minlength=len(found))
    if kind == "category":
        found, count = _merge_spellings(found.filter(count > 0), count[count > 0])
    count[pc.equal(found, "").to_numpy(zero_copy_only=False)] = 0
    count[(count == len(rows)) & (kind in ("category", "words"))] = 0  # it tells no row apart
    # Ties go by spelling: the order of discovery depends on rows that must have no influence.
    kept = pa.table({"count": count, "token": found})
    kept = kept.filter(count >= (1 if kind == "degree" else _MIN_ROWS))
    kept = kept.sort_by([("count", "descending"), ("token", "ascending")])[:MAX_TOKENS]
    weights = idf(kept["count"].to_numpy(), len(rows)).tolist()
    return TokenVocabulary(
        column=column, kind=kind, tokens=kept["token"].to_pylist(), weights=weights
    )


def canonical(values: pa.Array) -> pa.Array:
    """One spelling for `Oslo` and `OSLO`, for `yes` and `True`, and for `3` and `3.0`."""
    values = pc.utf8_lower(pc.replace_substring_regex(values, r"^(-?\d+)\.0+$", r"\1"))
    for truth, spellings in _TRUTHS.items():
        values = pc.replace_substring_regex(values, f"^({spellings})$", truth)
    return pc.replace_substring_regex(values, r"[\pZ_]+", " ")


def split_words(texts: pa.Array) -> pa.ListArray:
    """Each text's words in lower case. An empty word may come first or last."""
    texts, letters = pc.utf8_lower(texts), r"\pL\pN\pM"
    if len(texts) <= FEW:  # Those classes take 5 ms to compile, so list just the letters at hand.
        letters = "".join(c for c in set(used_bytes(texts).decode()) if category(c)[0] in "LNM")
    return pc.ascii_split_whitespace(pc.replace_substring_regex(texts, f"[^{letters}_ ]+", " "))


def _merge_spellings(found: pa.Array, count: np.ndarray) -> tuple[pa.Array, np.ndarray]:
    """One token for each category. Short codes, such as `a` and `A`, may differ on purpose."""
    key = pc.if_else(pc.greater(pc.utf8_length(found), 2), canonical(found), found)
    table = pa.table({"key": key, "token": found, "count": count})
    merged = table.group_by("key", use_threads=False).aggregate(
        [("token", "min"), ("count", "sum")]
    )
    return merged["token_min"].combine_chunks(), merged["count_sum"].to_numpy().copy()


def _tokenise(table: Columns, column: str, kind: Kind) -> tuple[sp.csr_array, pa.Array]:
    """[N, found] which tokens each row has, and those tokens."""
    if kind in _STAND_INS.values():
        rowptr, codes, found = table.stand_ins[column]
    else:
        rowptr, tokens = np.arange(len(table.ids) + 1), table.texts[column]
        if kind == "words":
            lists = split_words(tokens)
            rowptr, tokens = lists.offsets.to_numpy(), lists.flatten()
        coded = tokens.dictionary_encode()
        codes, found = coded.indices.to_numpy(), coded.dictionary
    entries = np.ones(len(codes), bool), codes, rowptr
    present = sp.csr_array(
        entries, (len(table.ids), len(found)), copy=kind not in _STAND_INS.values()
    )
    present.sum_duplicates()
    return present, found
