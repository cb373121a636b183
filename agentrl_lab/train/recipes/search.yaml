# A search agent: GRPO on questions whose facts are in documents, and new in each task.
trainer: rl
model: tiny-agent
env: search
steps: 150
data:
  train: facts
reward: f1
system_prompt: "Search the documents for each fact that you need. Then reply with only the answer, in a few words."
tools:
  max_chars: 4000
rollout:
  prompts: 4
  max_new_tokens: 96
  max_turns: 4
  store_every: 5

tiny:
  reward: em
  system_prompt: ""
  rollout:
    prompts: 8
    max_new_tokens: 16
  optim:
    lr: 3.0e-4
    schedule: linear
    micro_batch_tokens: 2048
  eval:
    limit: 500
