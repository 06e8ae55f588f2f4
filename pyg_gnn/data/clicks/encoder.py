"""From a log's own ids and numbers to those that a trained model knows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from pyg_gnn.data.clicks.input_encoder import InputEncoder, InputLookups
from pyg_gnn.data.clicks.log import ClickLog
from pyg_gnn.data.clicks.schema import FIELDS, batch_names
from pyg_gnn.data.features.columns import Columns
from pyg_gnn.data.features.encoder import FeatureEncoder
from pyg_gnn.io.ids import NO_IDS
from pyg_gnn.storage.tensors import Tensors, pack_text, unpack_text


class Lookups(NamedTuple):
    ids: dict[str, np.ndarray]  # for each id field, the model's row for each code in a log's graphs
    inputs: InputLookups


@dataclass(frozen=True)
class IdVocabulary:
    """Ids by falling frequency, from row one. Row zero stands for all that are unknown."""

    ids: pa.LargeStringArray

    @classmethod
    def fit(cls, ids: pa.LargeStringArray, counts: np.ndarray) -> Self:
        order = np.argsort(-counts, kind="stable")
        return cls(ids.take(order[: np.count_nonzero(counts)]))

    def grown_from(self, earlier: "IdVocabulary", leading: int = 0) -> Self:
        """With the `earlier` ids too: the `leading` ones in their rows, the others at the end."""
        return type(self)(pa.concat_arrays([earlier.ids[:leading], self.ids, earlier.ids]).unique())

    def __len__(self) -> int:
        return len(self.ids) + 1

    def rows(self, ids: pa.LargeStringArray) -> list[int]:
        """An id that is not known as it is written may be known in another letter case."""
        known = self._rows
        return [known.get(name) or self._caseless.get(name.lower(), 0) for name in ids.to_pylist()]

    @cached_property
    def _caseless(self) -> dict[str, int]:
        return {name.lower(): row for name, row in reversed(self._rows.items()) if len(name) > 2}

    @cached_property
    def _rows(self) -> dict[str, int]:  # Arrow would hash the whole vocabulary at every call
        return {name: row for row, name in enumerate(self.ids.to_pylist(), start=1)}


@dataclass(frozen=True)
class SessionEncoder:
    """A vocabulary for each id field that batches have, and a scaler for each number field."""

    vocabularies: dict[str, IdVocabulary]
    scalers: dict[str, FeatureEncoder]
    inputs: InputEncoder  # for all else that the log tells

    @classmethod
    def fit(
        cls, log: ClickLog, training_values: Callable[[str], np.ndarray], inputs: InputEncoder
    ) -> Self:
        """`training_values` gives those of a field in the graphs of the training sessions."""
        vocabularies, scalers = {}, {}
        for name, shown in batch_names().items():
            if FIELDS[name].kind == "id":
                counts = np.bincount(training_values(shown).ravel())[_first_code(name) :]
                vocabularies[name] = IdVocabulary.fit(log.ids.get(name, NO_IDS), counts)
            elif FIELDS[name].kind == "number" and name in log.fields:
                values = training_values(shown)
                scalers[name] = FeatureEncoder.fit(_alone(values), np.arange(len(values)))
        return cls(vocabularies, scalers, inputs)

    def grown_from(self, earlier: "SessionEncoder", leading: Mapping[str, int]) -> Self:
        """Its numbers then mean what they meant to the `earlier` model."""
        grown = {
            n: own.grown_from(earlier.vocabularies[n], leading.get(n, 0))
            for n, own in self.vocabularies.items()
        }
        return type(self)(grown, earlier.scalers, self.inputs)

    def lookups(self, log: ClickLog) -> Lookups:
        ids = {
            name: np.array([0] * _first_code(name) + known.rows(log.ids.get(name, NO_IDS)), "i4")
            for name, known in self.vocabularies.items()
        }
        return Lookups(ids, self.inputs.lookups(log))

    def encode(self, graphs: Mapping[str, np.ndarray], lookups: Lookups) -> dict[str, Any]:
        """The fields that change, or go as None. Unknown items share a row, but stay two nodes."""
        encoded = self.inputs.encode(graphs, lookups.inputs)
        for name, shown in batch_names().items():
            if name in lookups.ids:
                encoded[shown] = lookups.ids[name][graphs[shown]]
            elif name in self.scalers:
                encoded[shown] = np.asarray(self.scalers[name].encode(_alone(graphs[shown])))[:, 0]
            elif FIELDS[name].kind:  # Training did not have this column.
                encoded[shown] = np.zeros_like(graphs[shown])
        return encoded

    def pack(self) -> Tensors:
        parts = [pack_text(name, known.ids) for name, known in self.vocabularies.items()]
        parts += [scaler.pack(name) for name, scaler in self.scalers.items()]
        return self.inputs.pack() | {key: tensor for part in parts for key, tensor in part.items()}

    @classmethod
    def unpack(cls, tensors: Tensors) -> Self:
        kinds = {name: f.kind for name, f in FIELDS.items() if f"{name}.bytes" in tensors}
        return cls(
            {n: IdVocabulary(unpack_text(n, tensors)) for n in kinds if kinds[n] == "id"},
            {n: FeatureEncoder.unpack(n, tensors) for n in kinds if kinds[n] == "number"},
            InputEncoder.unpack(tensors),
        )


def _first_code(name: str) -> int:
    """A node always has an item. In the other id fields of a graph, zero is a missing value."""
    return 0 if name == "item" else 1


def _alone(values: np.ndarray) -> Columns:
    return Columns(ids=pa.nulls(len(values)), numbers=values[:, None])
