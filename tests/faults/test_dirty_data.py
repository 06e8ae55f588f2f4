"""A clean log or graph, dirtied in several ways at once, gives the clean result or a refusal."""

import gzip
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from pyg_gnn import nodes
from pyg_gnn.datasets import SessionDataset
from pyg_gnn.errors import InputError


@dataclass
class Export:
    """Some tables, and how they are saved."""

    tables: dict
    rng: np.random.Generator
    separator: str = ","
    title: str = ""
    index: bool = False
    form: str = "csv"
    parts: int = 1
    upper: bool = False
    headerless: set = field(default_factory=set)

    def change(self, name, function):
        self.tables[name] = function(self.tables[name]).reset_index(drop=True)

    def some(self, name, share):
        return self.tables[name].sample(frac=share, random_state=self.rng)

    def save(self, folder):
        return {name: self._save(name, folder / name) for name in self.tables}

    def _save(self, name, folder):
        folder.mkdir()
        table = self.tables[name].rename(columns=str.upper if self.upper else str)
        for number, rows in enumerate(np.array_split(np.arange(len(table)), self.parts)):
            part, path = table.iloc[rows], folder / f"{number}.{self.form}"
            if self.form == "parquet":
                part.to_parquet(path, index=False)
            elif self.form == "jsonl":
                part.to_json(path, orient="records", lines=True)
            else:
                header = name not in self.headerless
                text = self.title + part.to_csv(sep=self.separator, index=self.index, header=header)
                path.write_bytes((gzip.compress if "gz" in self.form else bytes)(text.encode()))
        return folder


def setting(**values):
    return lambda export: vars(export).update(values)


def changing(name, function):
    return lambda export: export.change(name, function)


def adding(name, rows):
    return lambda export: export.change(name, lambda table: pd.concat([table, rows(export)]))


def shuffling(name):
    return lambda export: export.change(name, lambda _: export.some(name, 1))


def floats_in(name, column):
    def dirty(export):
        ids = export.tables[name][column]
        whole = ids.str.isdecimal().fillna(False) & (export.rng.random(len(ids)) < 0.3)
        export.tables[name][column] = ids.mask(whole, ids + ".0")

    return dirty


def rewriting_times(pattern, *names, shift="0h"):
    def write(table):
        times = pd.to_datetime(table.timestamp, format="ISO8601") + pd.Timedelta(shift)
        return table.assign(timestamp=times.dt.strftime(pattern))

    return lambda export: [export.change(name, write) for name in names]


def confirmations(export):
    paid = export.tables["buys"].drop_duplicates("session_id")
    return paid[["session_id", "timestamp"]].assign(item_id="thanks", category="0")


def as_events(export):
    clicks, buys = export.tables["clicks"], export.tables.pop("buys")
    others = buys.assign(interaction="Purchase"), clicks[::9].assign(interaction="add_to_cart")
    export.change("clicks", lambda _: pd.concat([clicks.assign(interaction="view"), *others]))


SAVING = {
    "semicolons": setting(separator=";"),
    "tabs": setting(separator="\t"),
    "a title": setting(title="Weekly export\n\n"),
    "pandas' index": setting(index=True),
    "gzip": setting(form="csv.gz"),
    "Parquet": setting(form="parquet"),
    "JSON Lines": setting(form="jsonl"),
    "daily files": setting(parts=3),
    "capitals": setting(upper=True),
}
ISO = "%Y-%m-%dT%H:%M:%S.%f"
LOG_DIRT = {  # They are applied in this order.
    "a confirmation page": adding("clicks", confirmations),
    "overlapping clicks": adding("clicks", lambda export: export.some("clicks", 0.4)),
    "overlapping buys": adding("buys", lambda export: export.some("buys", 0.4)),
    "no session": adding("clicks", lambda e: e.some("clicks", 0.01).assign(session_id="(not set)")),
    "no item": adding("clicks", lambda export: export.some("clicks", 0.03).assign(item_id=None)),
    "float sessions": floats_in("clicks", "session_id"),
    "float items": floats_in("buys", "item_id"),
    "buys in another zone": rewriting_times(ISO, "buys", shift="-2h"),
    "a stated zone": rewriting_times(f"{ISO}+01:00", "buys", shift="1h"),
    "day first": rewriting_times("%d/%m/%Y %H:%M:%S.%f", "clicks"),
    "one table": as_events,
    "shuffled": shuffling("clicks"),
    "an odd name": changing("clicks", lambda table: table.rename(columns={"timestamp": "created"})),
    **SAVING,
}
GRAPH_DIRT = {
    "overlapping edges": adding("edges", lambda export: export.some("edges", 0.3)),
    "edges both ways": adding(
        "edges", lambda e: e.tables["edges"].set_axis(["target", "source"], axis=1)
    ),
    "-1 for no label": changing("nodes", lambda table: table.fillna({"label": "-1"})),
    "unknown for no label": changing("nodes", lambda table: table.fillna({"label": "unknown"})),
    "a copy of the label": changing(
        "nodes", lambda table: table.assign(label_id=table.label.factorize()[0])
    ),
    "a row counter": changing("nodes", lambda table: table.reset_index()),
    "shouted towns": changing(
        "nodes", lambda t: t.assign(town=t.town.mask(t.index % 5 == 0, t.town.str.upper()))
    ),
    "spaced thousands": changing(
        "nodes", lambda t: t.assign(pay=[f"{int(x):,}".replace(",", " ") for x in t.pay])
    ),
    "yes and no": changing(
        "nodes", lambda t: t.assign(paid=t.paid.map({"True": "yes", "False": "no"}))
    ),
    "float ids": floats_in("edges", "source"),
    "overlapping nodes": adding("nodes", lambda export: export.some("nodes", 0.2)),
    "a user id": changing("nodes", lambda table: table.rename(columns={"id": "user_id"})),
    "a verb": changing("edges", lambda t: t.assign(verb="likes")[["source", "verb", "target"]]),
    "no header": setting(headerless={"edges"}),
    "shuffled edges": shuffling("edges"),
    **SAVING,
}

# Only these may lead to a refusal: refusing everything is no way to pass.
UNKNOWABLE = [{"buys in another zone"}, {"an odd name"}, {"no header", "pandas' index"}]


def check(dirt, clean_tables, result_of, tmp_path_factory):
    expected = result_of(**clean_tables)

    @settings(max_examples=40)
    @given(
        chosen=st.sets(st.sampled_from(list(dirt)), min_size=3, max_size=7), seed=st.integers(0, 9)
    )
    def holds(chosen, seed):
        export = Export({k: v.copy() for k, v in clean_tables.items()}, np.random.default_rng(seed))
        for name in (name for name in dirt if name in chosen):
            dirt[name](export)
        try:
            result = result_of(**export.save(tmp_path_factory.mktemp("export")))
        except InputError:
            if not any(chosen >= cause for cause in UNKNOWABLE):
                raise
        else:
            assert_frame_equal(result, expected, check_exact=True)

    holds()


def test_a_dirty_log(shop, tmp_path_factory):
    def inputs_and_labels(clicks, buys=None):
        dataset = SessionDataset(clicks, buys, live=True)
        log, owner = dataset.click_log, np.repeat(np.arange(dataset.len()), dataset.node_ptr.diff())
        assert len(dataset) == dataset.len()
        columns = {
            "session": log.session_ids.take(owner),
            "item": log.item_ids.take(dataset.x[:, 0].numpy()),
        }
        numbers = [
            dataset.features,
            dataset.context[owner],
            dataset.y[owner, None],
            dataset.bought[:, None],
        ]
        return pd.DataFrame(np.hstack(numbers)).assign(
            **{k: v.to_pylist() for k, v in columns.items()}
        )

    early = shop[0].session_id.drop_duplicates()[:800]
    clicks, buys = (table[table.session_id.isin(early)] for table in shop)
    check(
        LOG_DIRT, {"clicks": clicks, "buys": buys.iloc[:, :3]}, inputs_and_labels, tmp_path_factory
    )


@pytest.mark.filterwarnings("ignore:Sparse")
def test_a_dirty_graph(tmp_path_factory):
    def predictions(**tables):
        model = nodes.train(**tables, model="gcn", hidden=4, epochs=2, device="cpu")
        return model.predict(**tables)

    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "id": rng.permutation(150),
            "pay": rng.integers(500, 9000, 150),
            "town": rng.choice(["Oslo", "Lima", "Pune"], 150),
            "paid": rng.random(150) < 0.5,
        }
    ).astype(str)
    table["label"] = pd.Series(np.sort(rng.choice(["0", "1", "2"], 150))).mask(
        rng.random(150) < 0.3
    )
    edges = pd.DataFrame(rng.integers(150, size=(400, 2)), columns=["source", "target"]).astype(str)
    check(GRAPH_DIRT, {"nodes": table, "edges": edges}, predictions, tmp_path_factory)
