# Self-play at Nim. From the course's folder:
#
#   agentrl-lab train examples/nim/nim.yaml --out runs/nim
#   python examples/nim/best_moves.py runs/nim
#
# Games start from 1 to 23 stones. The one held-out game starts from 24, and then passes through
# positions that were trained on. So this shows a game being solved, and not generalisation.
trainer: rl
env: examples/nim/nim.py
steps: 300
data:
  train: examples/nim/train.csv
  eval: examples/nim/test.csv
rollout:
  prompts: 23
  samples: 8
  max_new_tokens: 4
  max_turns: 24
  batch_size: 184
  store_every: 50
algo:
  # With less, the model settles on a move for the large piles before the small ones are learned.
  # At 0.6 it never learns the large piles.
  entropy_coef: 0.4
optim:
  lr: 3.0e-4
  schedule: linear
  micro_batch_tokens: 4096
eval:
  metric: best_move_rate
