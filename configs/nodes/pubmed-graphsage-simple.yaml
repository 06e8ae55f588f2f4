# The graphsage-simple example on PubMed: 200 batches of 1,024.
data: pubmed
split: random
scaling: none
model: sage
aggregator: gcn
hidden: 128
fanout: [5, 5]
dropout: 0.0
batch_size: 1024
epochs: 12
max_steps: 200
optimizer: sgd
lr: 0.7
weight_decay: 0.0
schedule: constant
monitor: accuracy
