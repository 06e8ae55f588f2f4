# Kipf and Welling's GCN on the public split. It also takes --data citeseer or pubmed.
data: cora
split: public
scaling: rows
model: gcn
batching: full
hidden: 16
layers: 2
dropout: 0.5
input_dropout: 0.5
lr: 0.01
weight_decay: 0.0005
epochs: 200
monitor: accuracy
