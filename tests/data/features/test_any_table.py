import numpy as np
import pandas as pd
import pytest
from torch.testing import assert_close

from pyg_gnn.data.features.columns import Columns
from pyg_gnn.data.features.encoder import FeatureEncoder
from pyg_gnn.data.features.reading import read_features
from pyg_gnn.io.options import DEFAULT_OPTIONS
from pyg_gnn.io.roles import find_columns
from pyg_gnn.io.sources import open_table

KEYS = {
    "clicks": ["session", "item"],
    "items": ["item"],
    "users": ["user"],
    "nodes": ["id"],
    "edges": ["source", "target"],
}


def columns_of(frame, kind, trained=None):
    roles = {key: key for key in KEYS[kind]}
    table = open_table(frame, kind, roles, DEFAULT_OPTIONS)
    found = read_features(
        table, find_columns(table, roles, DEFAULT_OPTIONS), DEFAULT_OPTIONS, trained
    )
    return Columns.of(found.by_role[KEYS[kind][0]].text(), found.values, found.date_names)


@pytest.mark.parametrize("kind", KEYS)
def test_one_encoder_takes_the_columns_of_any_table(kind):
    frame = pd.DataFrame(
        {
            "amount": ["$1,200.50", "$3.25", None, "$80.00"] * 10,
            "since": ["2024-01-31", "2023-05-01"] * 20,
            "colour": ["red", "Red", "blue", "blue"] * 10,
        }
    ).assign(**dict.fromkeys(KEYS[kind], np.arange(40) // 2))
    encoder = FeatureEncoder.fit(columns := columns_of(frame, kind), np.arange(20))
    assert encoder.feature_names == [
        "amount",
        "since",
        "amount is missing",
        "colour: Red",
        "colour: blue",
    ]
    again = FeatureEncoder.unpack("name", encoder.pack("name"))
    later = frame[3:5].iloc[:, ::-1].rename(columns=str.upper)
    assert_close(again.encode(columns_of(later, kind, again.columns)), encoder.encode(columns)[3:5])
