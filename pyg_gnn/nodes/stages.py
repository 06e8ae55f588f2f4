"""What the model may see while it trains, while it is chosen, and while it is tested."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from pyg_gnn.data.features.encoder import FeatureEncoder, Scaling
from pyg_gnn.data.graph.classes import Split
from pyg_gnn.data.graph.node_graph import TEST, TRAIN, VALIDATION, NodeGraph
from pyg_gnn.loaders import GraphTensors
from pyg_gnn.progress import working


class Stage(NamedTuple):
    graph: GraphTensors
    nodes: Tensor  # the positions, in that graph, of the nodes whose labels count


@dataclass(frozen=True)
class Stages:
    encoder: FeatureEncoder
    train: Stage
    validation: Stage
    test: Stage

    @property
    def by_name(self) -> dict[str, Stage]:
        return {"train": self.train, "validation": self.validation, "test": self.test}

    @property
    def sizes(self) -> dict[str, int]:
        return {name: len(stage.nodes) for name, stage in self.by_name.items()}

    @classmethod
    def of(cls, graph: NodeGraph, split: Split, scaling: Scaling, inductive: bool) -> Self:
        """All share the whole graph; or, if `inductive`, each lacks the nodes of the later ones."""
        stages: list[Stage] = []
        with working("Encoding the features"):
            for part in (TRAIN, VALIDATION, TEST):
                if not stages or (inductive and (split.parts == part).any()):
                    keep = split.parts <= (part if inductive else TEST)
                    seen, parts = graph.subgraph(keep), split.parts[keep]
                    if not stages:
                        encoder = FeatureEncoder.fit(seen, np.flatnonzero(parts <= TRAIN), scaling)
                    y = torch.from_numpy(split.labels[keep])
                    tensors = GraphTensors(encoder.encode(seen), seen.adjacency, y)
                stages.append(Stage(tensors, torch.from_numpy(np.flatnonzero(parts == part))))
        return cls(encoder, *stages)
