title: RL by hand
notebooks:
  v0_1_1_bandits: [update_mean, epsilon_greedy, cumulative_regret, upper_confidence_bounds]
  v0_1_2_mdps: [discounted_returns, bellman_backup, value_iteration]
  v0_1_3_q_learning: [td_target, q_learning_update]
  v0_1_4_policy_gradients: [reinforce_loss]
  v0_1_5_baselines: [whiten, actor_critic_loss]
  v0_1_6_gae: [gae]
  v0_1_7_trust_regions: [importance_estimate, categorical_kl, line_search, trust_region_step]
  v0_1_8_ppo: [clipped_policy_loss, ppo_update]
  v0_1_9_build: [play_episode, reinforce_update, greedy_return, train_reinforce, collect_steps, add_advantages, ppo_epochs, train_ppo]
