title: Real agents
notebooks:
  v0_7_2_build: [view_text, open_room, take_move, play_rooms, move_log_probs, move_advantages,
    walker_loss, train_walker]
  v0_7_3_zero_reward: [reverse_kl, distillation_losses]
  v0_7_5_judges: [yes_probability, cohens_kappa, rubric_reward]
  v0_7_6_own_agent: [same_reply, continuation, join_calls]
