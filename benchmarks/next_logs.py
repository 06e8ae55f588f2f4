"""Generated click logs in which the next item can be foreseen."""

import numpy as np
import pandas as pd

AISLE = 10  # items


def wandering(sessions: int, *, items: int, seed: int = 0) -> pd.DataFrame:
    """Most steps go to the next shelf or elsewhere in the aisle. Some go back, or anywhere."""
    rng = np.random.default_rng(seed)
    session, item = np.arange(sessions), (items * rng.random(sessions) ** 2).astype(int)
    before, steps = item, []
    while len(session):
        steps.append(pd.DataFrame({"session_id": session, "item_id": item}))
        aisle, size = item - item % AISLE, len(item)
        moves = [aisle + (item + 1) % AISLE, aisle + rng.integers(AISLE, size=size), before]
        moves.append(rng.integers(items, size=size))
        after = np.choose(rng.choice(4, size, p=[0.4, 0.3, 0.2, 0.1]), moves)
        stays = (rng.random(size) < 0.75) | (len(steps) == 1)
        session, before, item = session[stays], item[stays], after[stays]
    return pd.concat(steps).sort_values("session_id", kind="stable").reset_index(drop=True)
