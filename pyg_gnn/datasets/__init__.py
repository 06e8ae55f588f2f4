"""`InMemoryDataset`s over flat arrays, and generated files to try them on."""

from pyg_gnn.data.clicks.demo_events import demo_events
from pyg_gnn.data.clicks.demo_shop import demo_shop
from pyg_gnn.datasets.node_dataset import CiteSeerDataset, CoraDataset, NodeDataset, PubMedDataset
from pyg_gnn.datasets.session_dataset import SessionDataset
from pyg_gnn.datasets.yoochoose import YooChooseDataset

__all__ = [
    "CiteSeerDataset",
    "CoraDataset",
    "NodeDataset",
    "PubMedDataset",
    "SessionDataset",
    "YooChooseDataset",
    "demo_events",
    "demo_shop",
]
