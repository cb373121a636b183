title: Scale and debugging
notebooks:
  v0_6_1_scale: [tis_weights, icepop_weights]
  v0_6_2_gspo: [sequence_log_ratios, sequence_masked_weights]
  v0_6_3_length: [overlong_penalty]
  v0_6_4_dynamic_sampling: [fill_batch, play_until_balanced, choose_balanced]
  v0_6_5_clinic: [repair_case_a, repair_case_b, repair_case_c, repair_case_d, repair_case_e]
  v0_6_6_build: [sample_useful_groups, split_by_tokens, accumulate_update, train_dapo]
  v0_6_7_openrlhf_agents: [rollout_faults, read_steps, warning_signs]
