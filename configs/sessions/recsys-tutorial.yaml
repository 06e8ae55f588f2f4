# The PyG RecSys tutorial's classifier: item ids alone, max-SAGEConv and top-k pooling.
live: false
model: topk
hidden: 128
layers: 3
dropout: 0.5
sample: 1000000
split: random
epochs: 3
batch_size: 1024
optimizer: adam
lr: 0.005
weight_decay: 0.0
schedule: constant
monitor: auc
tolerance: 0.0
