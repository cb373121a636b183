# A coding agent: write a function, read what the visible tests say, and mend it.
trainer: rl
model: tiny-agent
env: code
steps: 150
data:
  train: small-functions
system_prompt: "Reply with only the Python function. If a test fails, reply with a mended one."
rollout:
  prompts: 4
  max_new_tokens: 384
  store_every: 5

tiny:
  system_prompt: ""
  rollout:
    prompts: 8
    max_new_tokens: 32
  optim:
    lr: 3.0e-4
    schedule: linear
    micro_batch_tokens: 2048
  eval:
    limit: 500
