# Turn requests into calls. Each row of data.train has a `query`, its `tools` and the right `calls`.
trainer: rl
model: ibm-granite/granite-4.0-350m
steps: 24
data:
  train: snips
reward: calls
lora:
  rank: 16
rollout:
  prompts: 8
  samples: 6
  temperature: 1.2
  max_new_tokens: 192
algo:
  estimator: dr_grpo
optim:
  lr: 5.0e-5
  micro_batch_tokens: 2048
eval:
  limit: 100
