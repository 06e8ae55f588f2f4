"""The baseline of `benchmarks.service`: FastAPI around LightGBM, with features made by pandas."""

import os

import lightgbm
import numpy as np
import pandas as pd
from fastapi import FastAPI, Request, Response
from pydantic_core import from_json, to_json


def features(clicks: pd.DataFrame, rates: dict[int, float]) -> pd.DataFrame:
    time = pd.to_datetime(clicks["timestamp"], format="ISO8601")
    columns = {"item": clicks["item_id"], "category": clicks["category"], "hour": time.dt.hour}
    columns["seconds"] = time.astype("int64") / 1e6
    columns["rate"] = [rates.get(item, np.nan) for item in clicks["item_id"]]
    by_session = pd.DataFrame(columns).groupby(clicks["session_id"])
    found = by_session[["rate", "hour"]].mean().assign(clicks=by_session.size())
    found[["items", "categories"]] = by_session[["item", "category"]].nunique()
    return found.assign(duration=by_session["seconds"].max() - by_session["seconds"].min())


def create_app() -> FastAPI:
    clicks = pd.read_parquet(os.environ["LABELLED_CLICKS"])
    rates = clicks.groupby("item_id")["label"].mean().to_dict()
    known = lightgbm.Dataset(features(clicks, rates), clicks.groupby("session_id")["label"].max())
    trees, app = lightgbm.train({"objective": "binary", "verbose": -1}, known, 200), FastAPI()

    @app.post("/predict")
    async def predict(request: Request) -> Response:
        x = features(pd.DataFrame(from_json(await request.body())["clicks"]), rates)
        scores = zip(
            x.index.tolist(), trees.predict(x.to_numpy(), num_threads=1).tolist(), strict=True
        )
        return Response(to_json({"sessions": [{"session_id": s, "score": p} for s, p in scores]}))

    return app
