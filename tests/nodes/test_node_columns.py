"""Columns that could mislead the default model."""

import numpy as np
import pandas as pd
import pytest

from pyg_gnn import nodes
from pyg_gnn.errors import InputError

EDGES = pd.DataFrame({"source": [0], "target": [1]})


def test_sparse_amounts_keep_their_size():
    rng = np.random.default_rng(0)
    spend = rng.lognormal(3, 1, (1500, 40)) * (rng.random((1500, 40)) < 0.1)
    table = pd.DataFrame(spend).add_prefix("shop").assign(id=range(1500))
    table["label"] = spend.sum(1) > np.median(spend.sum(1))
    assert nodes.train(nodes=table, edges=EDGES, model="linear").metrics["test"]["micro_f1"] > 0.9


def test_a_second_column_of_labels_is_refused():
    table = pd.DataFrame({"id": [0, 1], "f": [0.5, 2], "label": [0, 1], "class_name": ["a", "b"]})
    with pytest.raises(InputError, match="'label' and 'class_name' look like labels"):
        nodes.train(nodes=table, edges=EDGES)
