"""What every trained model has and does."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from pyg_gnn.data.drift import FEWEST, Measures, Profile, check_drift
from pyg_gnn.data.examples import Examples
from pyg_gnn.data.splits import UNUSED
from pyg_gnn.data_check import Checking, DataCheck
from pyg_gnn.errors import InputError
from pyg_gnn.io.output import write_table
from pyg_gnn.ops.cpu.cores import sharing_cores
from pyg_gnn.runs.files import PREDICTIONS, Saved, own_files
from pyg_gnn.runs.seen import Seen
from pyg_gnn.storage.atomic import refuse_existing
from pyg_gnn.storage.files import files_of
from pyg_gnn.storage.tensors import Meta, Tensors
from pyg_gnn.training.objective import Metrics


class Scores(NamedTuple):
    """How a model did on some labelled examples."""

    metrics: Metrics
    table: pa.Table  # a row for each: the columns of `predict`, and the true label as `actual`
    details: Any = None  # whatever else the task's report draws


@dataclass(kw_only=True, eq=False, repr=False)
class TrainedModel(Checking, ABC):
    """What `train` and `load` return. Each method takes its data as the task's `train` does."""

    # The columns that name a row of `predictions`. The first names its example.
    row_keys: ClassVar[tuple[str, ...]] = ("id",)

    config: Any  # of the chosen candidate, with nothing left open
    network: Any
    encoder: Any  # from the user's values to the network's inputs
    metrics: dict[str, Any] = field(default_factory=dict)  # as in metrics.json
    path: Path | None = None  # the run folder
    seen: Seen | None = None  # None in a run that does not list them
    profile: Profile = field(default_factory=dict)  # of the data of training, if the run has it
    held_out: pa.Table | None = None  # `predictions`, until the model is loaded again

    @abstractmethod
    def predict(self, *data: Any, **tables: Any) -> pd.DataFrame:
        """A row for each example."""

    @abstractmethod
    def read_examples(self, *data: Any, **tables: Any) -> Examples:
        """Labelled data, read as that of training was."""

    @abstractmethod
    def score(self, examples: Examples, rows: np.ndarray) -> Scores:
        """`examples.given` has the part in which the model saw each, if it did."""

    @abstractmethod
    def pack(self) -> tuple[Tensors, Meta]:
        """All that `unpack` needs, but for the config and the weights."""

    @classmethod
    @abstractmethod
    def unpack(cls, config: Any, saved: Saved) -> Self:
        """The model with a new network, into which the weights are then loaded."""

    def keep_decisions(self, earlier: Self) -> None:
        """After a refit, take over from the `earlier` model whatever was set on validation."""

    def summary(self) -> dict[str, Any]:
        """What metrics.json says of the model, beside its results."""
        return {}

    @property
    def predictions(self) -> pd.DataFrame | None:
        """The validation and test examples as they were scored, with `actual` and `split`."""
        if self.held_out is not None:
            return self.held_out.to_pandas()
        kept = self.path is not None and (self.path / PREDICTIONS).exists()
        return pd.read_parquet(Path(self.path or "", PREDICTIONS)) if kept else None

    def write_predictions(
        self, *data: Any, out: str | Path, overwrite: bool = False, **tables: Any
    ) -> Any:
        """Write the rows of `predict` as CSV or Parquet."""
        self._refuse_outputs([out], overwrite, *data, **tables)
        write_table(self.predict(*data, **tables), out)

    @sharing_cores()
    def evaluate(self, *data: Any, **tables: Any) -> Metrics:
        """The metrics of training, on the examples that the model was not trained or chosen on.

        If there are no others, it is measured on those, and `seen_in_training` is 1.
        """
        examples, check = self.read_examples(*data, **tables), DataCheck()
        noun, labelled = examples.noun, examples.labels >= 0
        if not labelled.any():
            raise InputError(f"None of the {noun} has a label. Name them with --column label=NAME.")
        parts = self.seen.among(examples, check) if self.seen else np.zeros(len(labelled), np.int8)
        examples, seen = replace(examples, given=parts), parts != UNUSED
        if self.seen is None:
            check.attention.append(
                f"This run does not list the {noun} that it was trained on, so any of them among "
                "these flatter it. Runs that are trained now leave them out."
            )
        if all_seen := bool((seen == labelled).all()):
            check.attention.append(
                f"The model was trained or chosen on all of these {noun}, so the figures flatter "
                "it. Evaluate on others."
            )
        else:
            label = f"{noun} left out as the model was trained or chosen on them"
            check.count(label, seen.sum(), of=len(seen), meaning="They would flatter it.")
        rows = np.flatnonzero(labelled if all_seen else labelled & ~seen)
        check.notes[f"{noun} scored"] = len(rows)
        self._announce(examples.check | check)
        return self.score(examples, rows).metrics | ({"seen_in_training": 1.0} if all_seen else {})

    def compared(self, rows: pd.DataFrame) -> tuple[str, float]:
        """The name and value of the metric by which runs are compared, on some `predictions`."""
        return "accuracy", float((rows["label"] == rows["actual"]).mean())

    def _drift(self, measures: Callable[[], Measures], examples: int) -> DataCheck:
        if not self.profile or examples < FEWEST:
            return DataCheck()
        return check_drift(self.profile, measures(), examples)

    def _input_files(self, *data: Any, **tables: Any) -> list[Path]:
        return files_of(*data, *tables.values())

    def _refuse_outputs(
        self, outputs: list[Any], overwrite: bool, *data: Any, **tables: Any
    ) -> None:
        """Not even `overwrite` lets an output replace an input, or a file of the run."""
        exist = any(out is not None and Path(out).exists() for out in outputs)
        inputs = self._input_files(*data, **tables) + own_files(self.path) if exist else []
        refuse_existing(*outputs, overwrite=overwrite, inputs=inputs)
