"""LightGBM on all that the default model reads: the same columns, history and prefixes.

The session model gets the maximum, minimum, mean and sum of every item feature, and those of the
latest item and of the item with the most events of the next two kinds after views, such as
carts. Each model's tree size and number of trees are chosen on the validation sessions.
"""

import lightgbm
import numpy as np

from pyg_gnn.data.clicks.item_rates import item_rates
from pyg_gnn.data.clicks.measurements import Node
from pyg_gnn.datasets import SessionDataset
from pyg_gnn.sessions.preparing import PreparedSessions

SMALL = [{"num_leaves": n, "learning_rate": 0.02, "min_data_in_leaf": 30} for n in (4, 8, 16)]
MEDIUM = [{"num_leaves": n, "learning_rate": 0.05, "min_data_in_leaf": 200} for n in (8, 31)]
LARGE = [{"num_leaves": 63, "learning_rate": 0.08, "min_data_in_leaf": 200}]
SHARED = {"objective": "binary", "feature_fraction": 0.4, "bagging_fraction": 0.8}
SHARED |= {"bagging_freq": 1, "lambda_l2": 5, "verbose": -1}

Table = tuple[np.ndarray, np.ndarray]  # rows and labels


class BoostedTrees:
    def __init__(self, prepared: PreparedSessions) -> None:
        sessions, seed = prepared.sessions, prepared.config.seed
        self.rates = item_rates(sessions.fields, sessions.node_ptr, sessions.num_items + 1).numpy()
        self.grid = (
            SMALL if len(sessions) < 30_000 else MEDIUM if len(sessions) < 300_000 else LARGE
        )
        tables = [self._tables(prepared.examples_of(part)) for part in ("train", "validation")]
        self.models = [self._best(*pair, seed) for pair in zip(*tables, strict=True)]

    def predict(self, dataset: SessionDataset) -> list[Table]:
        """Labels and scores of the sessions, then of the items of buying sessions."""
        tables = zip(self.models, self._tables(dataset), strict=True)
        return [(labels, model.predict(rows)) for model, (rows, labels) in tables]

    def _tables(self, dataset: SessionDataset) -> list[Table]:
        sizes = np.diff(dataset.node_ptr)[dataset.positions]
        starts, owner = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(sizes)), sizes)
        rates = self.rates[dataset.fold.numpy()[owner], dataset.x[:, 0]]
        nodes, context = np.hstack([dataset.features, rates]), dataset.context.numpy()
        tokens = [dataset.tokens] if "tokens" in dataset.fields else []
        codes = np.hstack([dataset.category[:, None], *tokens], dtype=np.float32)
        most, least, total = (f.reduceat(nodes, starts) for f in (np.maximum, np.minimum, np.add))
        latest = np.flatnonzero(nodes[:, Node.IS_LAST])
        columns, chosen = (
            [context, most, least, total, total / sizes[:, None].astype("f4")],
            [latest],
        )
        if len(dataset.click_log.ids.get("event", ())) > 1:
            acted = nodes[:, len(Node) + 1 : -rates.shape[1]][:, :2].sum(1)
            is_most = acted == np.maximum.reduceat(acted, starts)[owner]
            chosen.append(np.maximum.reduceat(np.arange(len(owner)) * is_most, starts))
        columns += [part[rows] for part in (nodes, codes) for rows in chosen]
        buying = dataset.y.numpy()[owner] > 0
        of = owner[buying]
        items = [
            nodes[buying],
            nodes[buying] - most[of],
            context[of],
            *[codes[buying]] * len(chosen),
        ]
        self.categorical = codes.shape[1] * len(chosen)  # the last columns of both tables
        return [
            (np.hstack(columns), dataset.y.numpy()),
            (np.hstack(items), dataset.bought.numpy()[buying]),
        ]

    def _best(self, train: Table, validation: Table, seed: int) -> lightgbm.Booster:
        width, models = train[0].shape[1], []
        rows = lightgbm.Dataset(
            *train, categorical_feature=[*range(width - self.categorical, width)]
        )
        watched = [rows.create_valid(*validation)]
        for settings in self.grid:
            stop = [lightgbm.early_stopping(100 if self.grid is SMALL else 20, verbose=False)]
            options = SHARED | settings | {"seed": seed}
            models.append(lightgbm.train(options, rows, 2000, watched, callbacks=stop))
        return min(models, key=lambda model: model.best_score["valid_0"]["binary_logloss"])
