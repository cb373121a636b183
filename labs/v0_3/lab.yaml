title: RLHF, DPO and GRPO
notebooks:
  v0_3_1_kl: [kl_estimate]
  v0_3_2_rlhf: [token_rewards, token_gae, whiten_tokens, clipped_value_loss, adapt_kl_coef]
  v0_3_3_dpo: [implicit_rewards, dpo_loss, ipo_loss]
  v0_3_4_estimators: [centred_advantages, leave_one_out_advantages]
  v0_3_5_grpo: [group_norm_advantages, loss_weights, grpo_loss, grpo_diagnostics]
  v0_3_6_variants: [token_entropy]
  v0_3_7_build: [pair_rows, written_log_probs, dpo_update, train_dpo, sample_groups, row_advantages, grpo_update, train_grpo]
