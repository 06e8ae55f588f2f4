"""The network that some settings describe."""

from pyg_gnn.data.graph.encoder import GraphEncoder
from pyg_gnn.models import GCN, DeepNetwork, DiffusionNetwork, GraphSAGE
from pyg_gnn.nn.layered import LayeredNetwork
from pyg_gnn.nodes.config import NodeConfig
from pyg_gnn.nodes.targets import NodeTarget

NodeNetwork = LayeredNetwork | DiffusionNetwork


def build_network(config: NodeConfig, encoder: GraphEncoder, target: NodeTarget) -> NodeNetwork:
    """`config` is one of the candidates, with nothing left open."""
    sizes = len(encoder.feature_names), max(1, len(target.names))
    if config.model == "linear":
        return GraphSAGE(*sizes, layers=0)
    names = ["hidden", "dropout", "input_dropout"]
    if config.model == "diffusion":
        names += ["hidden_hops", "logit_hops", "hop_decay", "node_dropout"]
        return DiffusionNetwork(*sizes, **{name: getattr(config, name) for name in names})
    options = {name: getattr(config, name) for name in [*names, "layers"]}
    if config.model == "gcn":
        return GCN(*sizes, **options)
    if config.model == "deep":
        labels = (
            ("classes" if target.kind == "class" else "values") if config.label_inputs else None
        )
        return DeepNetwork(*sizes, **options, labels=labels, edge_channels=encoder.edge_channels)
    options |= {"aggr": config.aggregator, "normalize": config.normalize}
    return GraphSAGE(*sizes, project=config.unsupervised, **options)
