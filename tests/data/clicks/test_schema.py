"""A new column of the log takes a line in the schema and a model that reads it, and no more."""

import numpy as np
import pandas as pd
import pytest
import torch

from pyg_gnn import sessions
from pyg_gnn.data.clicks.graphs import build_graphs
from pyg_gnn.data.clicks.schema import FIELDS, Field
from pyg_gnn.datasets import SessionDataset
from pyg_gnn.errors import InputError
from pyg_gnn.loaders import SessionLoader
from pyg_gnn.loaders.session_loader import collate_all
from pyg_gnn.models import PurchaseNet

READERS = {
    "discount": (Field("node", "number", "discount rebate"), lambda b: b.discount[b.ptr[:-1]]),
    "brand": (Field("node", "id", "brand"), lambda b: b.brand[b.ptr[:-1]] - 1.0),
    "device": (Field("session", "id", "device"), lambda b: b.device - 1.0),
    "age": (Field("session", "number", "age"), lambda b: b.age),
}


@pytest.mark.parametrize("name", READERS)
def test_a_column_goes_from_the_file_to_the_model_and_into_the_run(
    name, shop, tmp_path, monkeypatch
):
    field, read = READERS[name]
    forward = PurchaseNet.forward

    def forward_with_column(self, batch, items=True):
        return forward(self, batch, items=False) + 8 * read(batch)

    monkeypatch.setitem(FIELDS, name, field)
    monkeypatch.setattr(PurchaseNet, "forward", forward_with_column)
    buys = shop[0].session_id.isin(shop[1].session_id)
    values = np.where(buys, "rare", "usual") if field.kind == "id" else np.where(buys, "1,5", "0,2")
    clicks = shop[0].assign(**{name.upper(): values})
    clicks.to_csv(tmp_path / "clicks.csv", sep=";", index=False)
    shop[1][["session_id"]].to_csv(tmp_path / "buys.csv", index=False)
    for out in ("read", "cached"):
        trained = sessions.train(
            tmp_path / "clicks.csv", tmp_path / "buys.csv", epochs=1, out=tmp_path / out
        )
        assert trained.metrics["test"]["auc"] > 0.99
    model = sessions.load(tmp_path / "cached")
    scores = model.predict(tmp_path / "clicks.csv").set_index("session_id").score
    assert set(scores.nlargest(shop[1].session_id.nunique()).index) == set(shop[1].session_id)
    with pytest.raises(InputError, match=f"--column {name}=none"):
        model.predict(shop[0])
    without = sessions.load(tmp_path / "cached", read={"columns": {name: "none"}})
    assert without.predict(shop[0]).score.notna().all()


def test_a_node_takes_its_latest_value_that_is_not_missing(monkeypatch):
    monkeypatch.setitem(FIELDS, "price", Field("node", "number", "price"))
    clicks = pd.DataFrame({"session": 1, "item": [*"abaac"], "price": [1, 2, 3, None, None]})
    assert SessionDataset(clicks)[0].price.nan_to_num(-1).tolist() == [3, 2, -1]


def test_scoring_and_training_get_the_same_batch(sessions_dataset):
    scored = vars(collate_all(build_graphs(sessions_dataset.click_log), torch.device("cpu")))
    (trained,) = SessionLoader(sessions_dataset, len(sessions_dataset))
    torch.testing.assert_close(scored, {name: trained[name] for name in trained.keys()})  # noqa: SIM118
