"""LightGBM on the default model's own features: the baseline that it has to beat.

The session model also gets the maximum, minimum, mean and sum of every item feature. Each model's
tree size and number of trees are chosen on the validation sessions.
"""

import lightgbm
import numpy as np
import torch

from pyg_gnn.data.clicks.item_rates import FOLDS, item_rates
from pyg_gnn.datasets import SessionDataset

SMALL = [{"num_leaves": n, "learning_rate": 0.02, "min_data_in_leaf": 30} for n in (4, 8, 16)]
LARGE = [{"num_leaves": 63, "learning_rate": 0.08, "min_data_in_leaf": 200}]
SHARED = {"objective": "binary", "feature_fraction": 0.4, "bagging_fraction": 0.8}
SHARED |= {"bagging_freq": 1, "lambda_l2": 5, "verbose": -1}


class BoostedTrees:
    def __init__(self, train: SessionDataset, validation: SessionDataset, seed: int = 0) -> None:
        """Both are subsets of one data set, as are those given to `predict`."""
        fold = torch.full((train.len(),), FOLDS, dtype=torch.uint8)
        fold[train.positions] = torch.arange(len(train)).remainder(FOLDS).byte()
        self.fold, self.rates = fold, item_rates(train.with_fields(fold=fold), train.num_items)
        grid = LARGE if len(train) > 100_000 else SMALL
        tables = self._tables(train), self._tables(validation)
        self.models = [_best(grid, *pair, seed) for pair in zip(*tables, strict=True)]

    def predict(self, dataset: SessionDataset) -> list[tuple[np.ndarray, np.ndarray]]:
        """Labels and scores of the sessions, then of the items of buying sessions."""
        tables = zip(self.models, self._tables(dataset), strict=True)
        return [(labels, model.predict(rows)) for model, (rows, labels) in tables]

    def _tables(self, dataset: SessionDataset) -> list[tuple[np.ndarray, np.ndarray]]:
        sizes = np.diff(dataset.node_ptr)[dataset.positions]
        starts, owner = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(sizes)), sizes)
        rates = self.rates[self.fold[dataset.positions][owner].long(), dataset.x[:, 0]]
        nodes = np.hstack([dataset.features, rates])
        most, least, total = (f.reduceat(nodes, starts) for f in (np.maximum, np.minimum, np.add))
        mean, category = total / sizes[:, None].astype(np.float32), dataset.category.float()
        sessions = np.hstack([dataset.context, most, least, mean, total, category[starts, None]])
        buying = dataset.y.numpy()[owner] > 0
        of = owner[buying]
        items = [
            nodes[buying],
            nodes[buying] - most[of],
            dataset.context[of],
            category[buying, None],
        ]
        return [(sessions, dataset.y.numpy()), (np.hstack(items), dataset.bought.numpy()[buying])]


def _best(grid: list[dict], train: tuple, validation: tuple, seed: int) -> lightgbm.Booster:
    models = []
    for settings in grid:
        rows = lightgbm.Dataset(*train, categorical_feature=[train[0].shape[1] - 1])
        models.append(
            lightgbm.train(
                SHARED | settings | {"seed": seed},
                rows,
                num_boost_round=2000,
                valid_sets=[rows.create_valid(*validation)],
                callbacks=[lightgbm.early_stopping(100 if grid is SMALL else 20, verbose=False)],
            )
        )
    return min(models, key=lambda model: model.best_score["valid_0"]["binary_logloss"])
