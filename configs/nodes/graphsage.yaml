# Supervised GraphSAGE (Hamilton et al. 2017), for any graph. --set aggregator=gcn|max|lstm.
model: sage
aggregator: mean
hidden: 128
fanout: [25, 10]
batch_size: 512
