# A real model on public data: Granite searches Wikipedia paragraphs, and answers XQuAD's questions.
trainer: rl
model: ibm-granite/granite-4.0-350m
env: search
steps: 12
data:
  train: xquad-en
search:
  documents: xquad-en
  # For 87% of the training questions, the best passage for the question holds the answer.
  results: 1
reward: f1
system_prompt: "Search for the question. Then reply with only the few words of the result that answer it."
lora:
  rank: 16
# The untrained model answers in sentences, and too rarely in a few words for RL to find that.
warm_start:
  steps: 48
  data: labels
  batch_size: 8
  lr: 4.0e-4
rollout:
  prompts: 8
  samples: 6
  max_new_tokens: 64
  max_turns: 3
optim:
  lr: 1.0e-5
  warmup: 2
eval:
  limit: 200
