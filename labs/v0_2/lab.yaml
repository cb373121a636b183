title: SFT and reward models
notebooks:
  v0_2_1_language_models: [token_log_probs, top_p_filter, position_ids]
  v0_2_2_sft: [join_turns, sft_labels, sft_loss]
  v0_2_3_reward_models: [bradley_terry_loss, sequence_scores, win_rate, calibration_error]
  v0_2_4_build: [read_prompts, read_tokens, generate, chat_row, pad_rows, sft_update, train_sft]
