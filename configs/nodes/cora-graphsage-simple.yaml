# The graphsage-simple example: 100 batches of 256, on a random split of 1,208, 500 and 1,000.
data: cora
split: random
scaling: none
model: sage
aggregator: gcn
hidden: 128
fanout: [5, 5]
dropout: 0.0
batch_size: 256
epochs: 20
optimizer: sgd
lr: 0.7
weight_decay: 0.0
schedule: constant
monitor: accuracy
