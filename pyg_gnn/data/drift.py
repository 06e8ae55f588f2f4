"""Whether new data is spread as that of training was, by the population stability index."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from pyg_gnn.data.features.columns import Columns, dense
from pyg_gnn.data.features.tokens import canonical
from pyg_gnn.data.hashing import hashes
from pyg_gnn.data_check import DataCheck
from pyg_gnn.io.roles import simplify
from pyg_gnn.io.table import quote

Measures = Mapping[str, np.ndarray | pa.Array]  # by name: numbers, or categories as text
Profile = dict[str, dict[str, Any]]  # by name: the bins, and training's share in each

FEWEST, SAMPLE = 200, 5000  # examples
_SHIFTED = 0.25  # the index that is commonly taken for a large shift
_BINS, _MOST_COLUMNS = 10, 64


def measures_of(columns: Columns) -> Measures:
    """Dates are left out, as they always move on."""
    names = (columns.number_names or [])[:_MOST_COLUMNS]
    numbers = dict(zip(names, dense(columns.numbers[:, : len(names)]).T, strict=True))
    return {n: v for n, v in numbers.items() if n not in columns.date_names} | columns.texts


def profile_of(measures: Measures) -> Profile:
    profile = {}
    for name, values in measures.items():
        if isinstance(values, np.ndarray):
            known = values[np.isfinite(values)]
            cuts = np.quantile(known, np.arange(1, _BINS) / _BINS) if len(known) else known
            bins: dict[str, Any] = {"cuts": np.unique(cuts).tolist()}
        else:
            keys, counts = np.unique(_keys(values), return_counts=True)
            common = np.argsort(-counts)[: min(_BINS, int((counts >= 20).sum()))]
            bins = {"keys": keys[common].tolist()}
        profile[simplify(name)] = bins | {"shares": _shares(values, bins).tolist()}
    return profile


def check_drift(profile: Profile, measures: Measures, examples: int) -> DataCheck:
    """Of the `measures` of so many `examples`."""
    found = {}
    for name, values in measures.items():
        bins = profile.get(simplify(name), {})
        if len(values) and ("cuts" if isinstance(values, np.ndarray) else "keys") in bins:
            then, now = (np.clip(s, 0.005, 1) for s in (bins["shares"], _shares(values, bins)))
            found[name] = float(((now - then) * np.log(now / then)).sum())
    limit = _SHIFTED + 2 * _BINS / examples  # Few examples differ by chance.
    shifted = sorted((name for name in found if found[name] > limit), key=lambda name: -found[name])
    if not shifted:
        return DataCheck()
    listed = ", ".join(f"{quote(name)} ({found[name]:.2f})" for name in shifted[:8])
    return DataCheck(
        attention=[
            f"This data has drifted from that of training in {listed}, where over {_SHIFTED} is a "
            "large shift. If the export is right, train again with --from."
        ]
    )


def _shares(values: Any, bins: Mapping[str, Any]) -> np.ndarray:
    """The last bin has the missing numbers, or all the rarer categories."""
    if "cuts" in bins:
        size = len(bins["cuts"]) + 2
        places = np.where(np.isnan(values), size - 1, np.searchsorted(bins["cuts"], values))
    else:
        size, keys = len(bins["keys"]) + 1, np.array(bins["keys"], np.int64)
        matches = _keys(values)[:, None] == keys
        places = np.column_stack([matches, ~matches.any(1)]).argmax(1)
    return np.bincount(places, minlength=size) / max(len(places), 1)


def _keys(values: pa.Array) -> np.ndarray:
    coded = values.fill_null("").dictionary_encode()
    return hashes(canonical(coded.dictionary))[coded.indices.to_numpy()]
