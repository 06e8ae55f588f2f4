# Embeddings from random walks, for any graph. Labels, if there are any, only judge them.
model: sage
aggregator: gcn
unsupervised: true
hidden: 128
fanout: [25, 10]
batch_size: 512
walk_length: 5
negatives: 20
