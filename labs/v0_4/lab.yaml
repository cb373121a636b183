title: Verifiable rewards, and OpenRLHF
notebooks:
  v0_4_1_rlvr: [formatted_answer, combine_rewards, pass_at_k]
  v0_4_2_reward_hacking: [verify_integer]
  v0_4_3_best_of_n: [best_of_n_accuracy, majority_vote, keep_successes]
  v0_4_4_openrlhf: [action_spans]
  v0_4_5_openrlhf_rlvr: [step_plan, training_bytes, kv_cache_bytes, gpu_budget]
