"""From a log's own ids to the rows of a trained model."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import torch

from pyg_gnn.data.clicks.log import ClickLog
from pyg_gnn.datasets import SessionDataset
from pyg_gnn.storage.tensors import Tensors, pack_text, unpack_text


class Rows(NamedTuple):
    """The model's row for each value of a log's `x`, and of its `category`."""

    items: np.ndarray
    categories: np.ndarray


@dataclass(frozen=True)
class Vocabulary:
    """Ids by falling frequency, from row one. Row zero stands for all that are unknown."""

    ids: pa.LargeStringArray

    @classmethod
    def fit(cls, ids: pa.LargeStringArray, counts: np.ndarray) -> Self:
        order = np.argsort(-counts, kind="stable")
        return cls(ids.take(order[: np.count_nonzero(counts)]))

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
class Encoder:
    items: Vocabulary
    categories: Vocabulary

    @classmethod
    def fit(cls, train: SessionDataset) -> Self:
        log, counted = train.click_log, train.node_mask
        items, categories = (
            train.fields[name].numpy().ravel()[counted] for name in ("x", "category")
        )
        return cls(
            Vocabulary.fit(log.item_ids, np.bincount(items)),
            Vocabulary.fit(log.category_ids, np.bincount(categories)[1:]),
        )

    def rows(self, log: ClickLog) -> Rows:
        categories = [0, *self.categories.rows(log.category_ids)]
        return Rows(
            np.array(self.items.rows(log.item_ids), np.int32), np.array(categories, np.int32)
        )

    def encode(self, dataset: SessionDataset) -> SessionDataset:
        """Unknown items share a row, but stay separate nodes."""
        rows = self.rows(dataset.click_log)
        return dataset.with_fields(
            x=torch.from_numpy(rows.items[dataset.fields["x"].numpy()]),
            category=torch.from_numpy(rows.categories[dataset.fields["category"].numpy()]),
        )

    def pack(self) -> Tensors:
        return pack_text("items", self.items.ids) | pack_text("categories", self.categories.ids)

    @classmethod
    def unpack(cls, tensors: Tensors) -> Self:
        return cls(*(Vocabulary(unpack_text(name, tensors)) for name in ("items", "categories")))
