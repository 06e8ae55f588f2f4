import numpy as np
import pandas as pd
import pytest
from torch.testing import assert_close

from pyg_gnn.data.clicks.inputs import Inputs
from pyg_gnn.data.clicks.reading import read_events
from pyg_gnn.data.features.columns import Columns
from pyg_gnn.data.features.compact import CompactEncoder
from pyg_gnn.data.features.encoder import FeatureEncoder
from pyg_gnn.data.features.reading import TrainedColumns, read_features
from pyg_gnn.errors import InputError
from pyg_gnn.io.options import DEFAULT_OPTIONS, ReadOptions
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


@pytest.mark.parametrize("words", [["red", "shoes"], ["हिंदी", "किताब"], ["ΟΔΟΣ", "İZMİR"]])
def test_words_are_looked_up_as_they_were_counted(words):
    texts = [f"{words[row % 2]}, no{row}" for row in range(200)]
    columns = columns_of(pd.DataFrame({"id": range(200), "title": texts}), "nodes")
    tokens = CompactEncoder.fit(columns, least=2).tokens(0, columns.texts["title"][1:3])
    assert sorted(tokens.tolist()) == [[0, 0], [1, 0], [2, 0]]


@pytest.mark.parametrize(
    ("name", "value"), [("weight [kg]", 1.5), ("size[0]", 1.5), ("size [cm]", [1.5, 2.5])]
)
def test_a_name_with_brackets_is_found_again(name, value):
    clicks = pd.DataFrame({"session": [1, 2], "item": 5, name: [value, value]})
    names = read_events(clicks, inputs=Inputs()).number_names
    trained = Inputs(columns=TrainedColumns(names))
    assert read_events(clicks, inputs=trained).number_names == names != []
    without = ReadOptions(ignored_columns=(name,))
    assert len(read_events(clicks.drop(columns=name), None, without, inputs=trained).item) == 2
    with pytest.raises(InputError, match="was trained with the columns"):
        read_events(clicks.drop(columns=name), inputs=trained)
