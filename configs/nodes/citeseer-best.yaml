# Diffusion with a consistency loss, on the public split. Settings were chosen on validation.
data: citeseer
split: public
model: diffusion
hidden: 32
hidden_hops: 4
logit_hops: 0
hop_decay: 0.8
input_dropout: 0.6
dropout: 0.2
consistency: 1.5
temperature: 0.3
lr: 0.01
weight_decay: 0.002
schedule: cosine
steps_per_epoch: 10
epochs: 150
monitor: accuracy
