title: Agents
notebooks:
  v0_5_1_tools: [parse_tool_calls, evaluate_arithmetic, tool_turn]
  v0_5_2_rollouts: [play_together, action_masks]
  v0_5_3_build: [run_calls, result_tokens, play_agents, train_agent]
  v0_5_4_credit: [turn_advantages, step_advantages, gigpo_advantages]
  v0_5_5_search: [split_passages, was_retrieved]
  v0_5_6_context: [next_context]
  v0_5_7_code: [extract_code, code_turn]
  v0_5_8_werewolf: [may_see, team_reward, multi_step_advantages]
  v0_5_9_self_play: [opponent_probabilities, draw_opponents, cross_play_table, worst_cases]
