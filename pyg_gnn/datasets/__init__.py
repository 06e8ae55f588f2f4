"""`InMemoryDataset`s over flat arrays."""

from pyg_gnn.datasets.demo_shop import demo_shop
from pyg_gnn.datasets.session_dataset import SessionDataset, YooChooseDataset

__all__ = ["SessionDataset", "YooChooseDataset", "demo_shop"]
