"""A table's columns as a few numbers and a few tokens a row, for a network that embeds those."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from pyg_gnn.data.features.columns import Columns, dense
from pyg_gnn.data.features.encoder import FeatureEncoder
from pyg_gnn.data.features.tokens import TokenVocabulary, canonical, split_words
from pyg_gnn.data_check import DataCheck
from pyg_gnn.errors import InputError
from pyg_gnn.io.table import quote_some

MAX_TOKENS = 1000  # of a column
WORDS_A_ROW = 8  # The rarest of the known ones are kept.
_CHUNK_ROWS, _CHUNK_TEXTS = 1 << 20, 1 << 14


@dataclass(frozen=True)
class CompactEncoder:
    """Tokens count from one, through all columns. Zero is a missing or unknown value."""

    features: FeatureEncoder

    @classmethod
    def fit(cls, sample: Columns, least: int) -> Self:
        """A token must be in `least` rows or more. Columns that say nothing are left out."""
        numbers = dense(sample.numbers)
        filled = np.where(np.isnan(numbers), np.float32(np.inf), numbers)
        constant = (filled == filled[:1]).all(0)
        sample = sample.without(
            [n for n, c in zip(sample.number_names or [], constant, strict=True) if c]
        )
        encoder = FeatureEncoder.fit(sample, np.arange(len(sample.ids)), stand_ins=())
        common = (v.in_at_least(least, len(sample.ids)) for v in encoder.vocabularies)
        vocabularies = [v.first(MAX_TOKENS) for v in common if v.tokens]
        return cls(replace(encoder, vocabularies=vocabularies, date_names=None))

    def grown(self, sample: Columns, least: int) -> Self:
        """With the new tokens of `sample` too, so those of later columns get other numbers."""
        grown = self.features.grown(sample, np.arange(len(sample.ids)), least)
        vocabularies = [v.first(MAX_TOKENS) for v in grown.vocabularies]
        return type(self)(replace(grown, vocabularies=vocabularies))

    @cached_property
    def number_names(self) -> list[str]:
        """The column behind each of the `numbers`."""
        return [name.removesuffix(" is missing") for name in self._of_numbers.feature_names]

    @property
    def token_names(self) -> list[str]:
        """The column behind each of the `tokens`."""
        return [v.column for v in self.features.vocabularies for _ in range(_slots(v))]

    @cached_property
    def num_tokens(self) -> int:
        return sum(len(vocabulary.tokens) for vocabulary in self.features.vocabularies)

    @property
    def token_values(self) -> list[tuple[str, str]]:
        """The column and the value that each token stands for, from token one."""
        return [(v.column, token) for v in self.features.vocabularies for token in v.tokens]

    def check(self, sample: Columns, optional: Collection[str]) -> DataCheck:
        """What in new rows is unlike training. The `optional` columns were mostly empty then."""
        wanted, check = self.features.columns, DataCheck()
        sample = sample.spelled_as(used := {*wanted.numbers, *wanted.texts})
        if empty := [name for name in sample.empty_names() if name in used - {*optional}]:
            check.attention.append(f"These columns have no values: {quote_some(empty)}.")
        if {*wanted.numbers} <= {*(sample.number_names or [])}:
            self._of_numbers.blocks(sample, check)
        for vocabulary in (v for v in self.features.vocabularies if v.column in sample.texts):
            try:
                vocabulary.encode(sample, check)
            except InputError as error:  # All of this week's campaigns may well be new.
                check.attention.append(str(error))
        return check

    def numbers(self, values: np.ndarray) -> np.ndarray:
        """[rows, number_names] float16, of the columns in `features.names`."""
        encoded = np.empty((len(values), len(self.number_names)), np.float16)
        if self.number_names:
            for first in range(0, len(values), _CHUNK_ROWS):
                rows = slice(first, first + _CHUNK_ROWS)
                encoded[rows] = self.features.dense_numbers(values[rows])
        return encoded

    def tokens(self, column: int, values: pa.Array) -> np.ndarray:
        """[values + 1, slots] of one of `features.text_columns`. The last row is of no value."""
        vocabulary, known = self.features.vocabularies[column], self._tokens[column]
        found = np.zeros((len(values) + 1, _slots(vocabulary)), np.int32)
        if vocabulary.kind == "category":
            found[:-1, 0] = [known.get(value, 0) for value in values.to_pylist()]
            if len(others := np.flatnonzero(found[:-1, 0] == 0)):
                found[others, 0] = [
                    known.get(v, 0) for v in canonical(values.take(others)).to_pylist()
                ]
            return found
        for row, words in enumerate(_word_lists(values)):
            rarest = sorted({known[word] for word in words if word in known})[-WORDS_A_ROW:]
            found[row, : len(rarest)] = rarest
        return found

    @cached_property
    def _of_numbers(self) -> FeatureEncoder:
        return replace(self.features, vocabularies=[])

    @cached_property
    def _tokens(self) -> list[dict[str, int]]:
        tables, first = [], 1
        for vocabulary in self.features.vocabularies:
            tokens, numbers = vocabulary.tokens, range(first, first + len(vocabulary.tokens))
            spellings = (
                canonical(pa.array(tokens)).to_pylist() if vocabulary.kind == "category" else tokens
            )
            tables.append(dict(zip([*spellings, *tokens], [*numbers, *numbers], strict=True)))
            first += len(tokens)
        return tables


def _word_lists(texts: pa.Array) -> Iterator[list[str]]:
    """A few at a time, as Python's strings take far more memory than Arrow's."""
    for first in range(0, len(texts), _CHUNK_TEXTS):
        yield from split_words(texts[first : first + _CHUNK_TEXTS]).to_pylist()


def _slots(vocabulary: TokenVocabulary) -> int:
    return 1 if vocabulary.kind == "category" else min(WORDS_A_ROW, len(vocabulary.tokens))
