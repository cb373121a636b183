# RL alone, on all weights: the run that the lesson on SVAMP measures. `svamp` reaches more.
trainer: rl
model: ibm-granite/granite-4.0-350m
env: tools
steps: 48
data:
  train: svamp
reward: calculated_answer
system_prompt: "Solve the problem with the calculator. Then reply with only the number."
rollout:
  prompts: 8
  # With 8 samples at temperature 1, most groups soon agree, and teach nothing. Equal episodes are
  # computed once, so a large group costs little more.
  samples: 16
  temperature: 1.3
  batch_size: 128
  max_new_tokens: 64
  max_turns: 3
optim:
  lr: 3.0e-6
  warmup: 2
  schedule: linear
  # Few words occur in these problems, and this saves 1.2 GB.
  freeze: embed
  micro_batch_tokens: 2048
eval:
  metric: lenient_accuracy
  limit: 300
