title: RL by hand
notebooks:
  v0_1_1_bandits: [update_mean, epsilon_greedy, cumulative_regret, upper_confidence_bounds]
  v0_1_2_mdps: [discounted_returns, bellman_backup, value_iteration, td_target, q_learning_update]
  v0_1_3_policy_gradients: [reinforce_loss, whiten, actor_critic_loss]
  v0_1_4_ppo: [gae, clipped_policy_loss, ppo_update]
  v0_1_5_build: [play_episode, reinforce_update, greedy_return, train_reinforce, collect_steps, add_advantages, ppo_epochs, train_ppo]
