# The shop with a customer who tells a second wish only when asked. The sizes suit SmolLM2-135M.
trainer: rl
env: shop
steps: 4
data:
  train: visits
system_prompt: "You are a shop clerk. Sell the customer's best wish that is in stock, and ask if you need another. End with ### ANSWER: item ###, or ### ANSWER: none ###"
lora:
  rank: 16
warm_start:
  steps: 16
  # After so short a warm start on `visits`, asking pays no better than giving up, and RL drops it.
  data: careful-visits
  lr: 1.5e-3
rollout:
  prompts: 8
  samples: 4
  max_new_tokens: 32
  max_turns: 6
optim:
  lr: 1.0e-4
  warmup: 0
  schedule: constant
  micro_batch_tokens: 2048
eval:
  limit: 200

tiny:
  steps: 32
  system_prompt: ""
  lora:
    rank: 0
  warm_start:
    steps: 200
    data: visits
    batch_size: 16
    lr: 2.5e-3
    optimizer: muon
  rollout:
    samples: 8
    max_new_tokens: 24
