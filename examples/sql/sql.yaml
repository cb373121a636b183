# The questions are synthetic. Those in test.jsonl are about a table that training never sees.
trainer: rl
model: HuggingFaceTB/SmolLM2-135M-Instruct
steps: 6
data:
  train: examples/sql/train.jsonl
  eval: examples/sql/test.jsonl
  columns:
    ground_truth: sql
env: examples/sql/sql.py
env_args:
  tries: 2
reward: examples/sql/sql.py
rollout:
  prompts: 4
  samples: 4
  max_new_tokens: 48
optim:
  lr: 1.0e-5
eval:
  metric: accuracy
