# A real model in a public environment: SmolLM2 learns to walk to a named object, by RL alone.
trainer: rl
model: HuggingFaceTB/SmolLM2-135M-Instruct
env: babyai
steps: 50
data:
  train: babyai
system_prompt: >-
  You are in a room. You get a mission, and a list of what you see and where it is.
  Reply left or right to turn, or forward to take a step.
rollout:
  prompts: 8
  samples: 8
  max_new_tokens: 4
  max_turns: 12
  store_every: 10
algo:
  credit: step
  step_gamma: 0.8
  minibatches: 2
  # With 0.02 the model stops trying other moves by step 8.
  entropy_coef: 0.3
# Soon only the rooms with something in the way still fail, so those are played again.
curriculum:
  pass_rates: live
  min_pass_rate: 0.0
optim:
  lr: 4.0e-5
  warmup: 2
  schedule: linear
  freeze: embed
eval:
  limit: 200
