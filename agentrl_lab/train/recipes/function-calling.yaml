# Turn requests into calls. Each row of data.train has a `query`, its `tools` and the right `calls`.
trainer: rl
model: ibm-granite/granite-4.0-350m
steps: 4
data:
  train: snips-mix
reward: calls
lora:
  rank: 16
# Labels follow conventions that a model cannot find by trying, so they are shown first.
warm_start:
  steps: 96
  data: labels
  batch_size: 16
  lr: 5.0e-4
rollout:
  prompts: 16
  samples: 4
  max_new_tokens: 192
algo:
  estimator: dr_grpo
optim:
  # At 5e-5, each step fits its few requests, and undoes conventions that SFT had taught.
  lr: 1.0e-5
  warmup: 2
  schedule: linear
  micro_batch_tokens: 2048
eval:
  limit: 200
