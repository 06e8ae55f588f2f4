"""A whole task in one file: classify the rows of a table. docs/architecture.md points here."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import torch
from torch_geometric.data import Data

from pyg_gnn import runs
from pyg_gnn.data.examples import Examples
from pyg_gnn.data.features.columns import Columns
from pyg_gnn.data.features.encoder import FeatureEncoder
from pyg_gnn.data.features.reading import read_features
from pyg_gnn.data.splits import parts_named
from pyg_gnn.io.roles import find_columns
from pyg_gnn.io.sources import open_table
from pyg_gnn.runs.config import Paths
from pyg_gnn.settings import Count
from pyg_gnn.storage.cache import fingerprint
from pyg_gnn.training import Supervised

ROLES = {"id": "id", "label": "label", "split": "split"}


class Config(runs.RunConfig):
    rows: Paths | None = None
    hidden: Count | None = None  # None, as validation chooses it
    batch_size: Count | None = None  # None, as it follows the data


def read(config, rows):
    table = open_table(rows, "rows", ROLES, config.read)
    values, dates, cells, check = read_features(
        table, find_columns(table, ROLES, config.read), config.read
    )
    ids, split = cells["id"].text(), "split" in cells and cells["split"].text().dictionary_encode()
    labels = cells["label"].values.cast(pa.int64()).to_numpy() if "label" in cells else None
    return Examples(
        data=Columns.of(ids, values, dates),
        noun="rows",
        ids=ids,
        labels=labels,
        classes=["0", "1"],
        check=check,
        fingerprints=lambda: {"rows": fingerprint(rows)},
        given=parts_named(split.dictionary, split.indices) if split else None,
    )


class Network(torch.nn.Sequential):
    def __init__(self, config, encoder):
        first = torch.nn.Linear(len(encoder.feature_names), config.hidden)
        super().__init__(first, torch.nn.Tanh(), torch.nn.Linear(config.hidden, 1))

    def forward(self, batch):
        return super().forward(batch.x)


class Prepared(runs.Prepared):
    def __init__(self, config, examples, split):
        super().__init__(config, examples, split)
        self.encoder = FeatureEncoder.fit(examples.data, split.rows("train"))
        self.x, self.y = self.encoder.encode(examples.data), torch.tensor(examples.labels)

    def candidates(self):
        config = self.config.with_defaults(batch_size=len(self.x) // 4)
        return {
            f"{n} wide": config.replace(hidden=n)
            for n in ([config.hidden] if config.hidden else [1, 8])
        }

    def setup(self, config):
        def batches(part):
            rows = torch.from_numpy(self.split.rows(part)).split(config.batch_size)
            return tuple(Data(self.x[some], y=self.y[some]) for some in rows if len(some))

        return runs.Setup(
            Network(config, self.encoder),
            batches("train"),
            batches("validation") or None,
            Supervised(),
        )

    def model(self, trial):
        return Model(config=trial.config, network=trial.network, encoder=self.encoder)


@dataclass(kw_only=True, eq=False, repr=False)
class Model(runs.TrainedModel):
    def predict(self, rows):
        return self._table(self.read_examples(rows)).to_pandas()

    def read_examples(self, rows):
        return read(self.config, rows)

    def score(self, examples, rows):
        table = self._table(examples).append_column("actual", pa.array(examples.labels)).take(rows)
        return runs.Scores(
            {"accuracy": float(np.mean(np.round(table["score"]) == table["actual"]))}, table
        )

    def pack(self):
        return self.encoder.pack("encoder"), {}

    @classmethod
    def unpack(cls, config, saved):
        encoder = FeatureEncoder.unpack("encoder", saved.vocabularies)
        return cls(config=config, network=Network(config, encoder), encoder=encoder)

    @torch.no_grad()
    def _table(self, examples):
        x = self.encoder.encode(examples.data).to(self.network[0].weight.device)
        return pa.table(
            {"id": examples.ids, "score": self.network(Data(x)).sigmoid().cpu().numpy()[:, 0]}
        )


TASK = runs.Task(
    name="toy", config=Config, inputs=["rows"], read=read, prepare=Prepared, model=Model
)
