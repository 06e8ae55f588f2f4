# Diffusion with a consistency loss, on the public split. Settings were chosen on validation.
data: cora
split: public
model: diffusion
hidden: 128
hidden_hops: 10
logit_hops: 0
hop_decay: 0.9
input_dropout: 0.7
node_dropout: 0.3
dropout: 0.9
consistency: 2.5
temperature: 0.5
lr: 0.01
weight_decay: 0.002
schedule: cosine
steps_per_epoch: 10
epochs: 60
