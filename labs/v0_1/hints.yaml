update_mean:
  - The old mean and the count together tell you the sum of the earlier rewards.
  - There were count - 1 earlier rewards. Rebuild their sum, add the new one and divide.
  - Rearranged, the new mean is the old mean plus a 1/count share of (reward - mean).
epsilon_greedy:
  - There are two random decisions, whether to explore and which action to take.
  - rng.random() is uniform from 0 to 1, and rng.integers(n) picks one of n actions.
  - argmax always returns the first of equal values. np.flatnonzero(estimates == estimates.max())
    lists them all, and rng.choice picks one.
cumulative_regret:
  - The regret of one pull is the best arm's mean minus the mean of the arm pulled.
  - Indexing with an array, means[pulled], looks up every pull's mean at once.
  - np.cumsum turns the regret of each pull into a running total.
upper_confidence_bounds:
  - t is not an argument, but you can work it out from counts.
  - Start from np.full(len(estimates), np.inf) and fill in only the arms that were tried.
  - With tried = counts > 0, use estimates[tried] and counts[tried]. If no arm was tried, return
    before you take the logarithm of 0.
discounted_returns:
  - Write G_t in terms of r_t and G_{t+1}.
  - The last step's return is its own reward, so walk backwards and keep one running number.
  - For each reward in reversed(rewards), the running number becomes reward + gamma times itself.
    Collect these, and reverse the list at the end.
bellman_backup:
  - The sum over next states is a dot product between a row of probabilities and the values.
  - The @ operator contracts the last axis of a 3-D array with a vector. What shape is left?
  - Discount transitions @ values, then add the rewards, which are not discounted.
value_iteration:
  - bellman_backup gives you Q, (states, actions). How do you get the new V from it?
  - Take the maximum over axis 1. Keep the old V until you have measured the change.
  - Stop when np.abs(new - old).max() is below the tolerance. Values can fall as well as rise.
td_target:
  - The return is this step's reward plus the discounted return from the next state.
  - next_value stands in for the return from the next state. When is there no such return?
  - If terminated, the target is the reward alone.
q_learning_update:
  - First work out the target, then move one entry part of the way towards it.
  - The next state is worth its best action, q_values[step.next_state].max(). td_target does the rest.
  - Add step_size times (target - the current entry) to q_values[step.state, step.action].
reinforce_loss:
  - An optimiser lowers the loss, and you want well-rewarded actions to become more likely.
  - Multiply element by element and average. Then think about the sign.
  - weights.detach() has the same values, with no gradient.
whiten:
  - Subtract the mean and divide by the deviation. Then try it on one value, and on eight of 0.1.
  - torch's std divides by n - 1 unless you pass correction=0.
  - A small constant in the denominator is not enough, because it magnifies rounding error. Test
    values.max() == values.min() first and return torch.zeros_like(values).
actor_critic_loss:
  - There are two losses. For each, ask which tensors its gradient should reach.
  - Detach the targets first. The advantage is then targets - values.
  - reinforce_loss detaches its weights itself. Add value_coef times the mean squared advantage.
gae:
  - Compute every δ at once, then run the second formula backwards in time, a row at a time.
  - You need two masks. One removes next_values, and the other stops A_{t+1} from being carried.
  - For bool tensors, ~terminated is the first mask and ~(terminated | truncated) the second.
    Multiplying by a bool tensor treats it as 0 or 1.
importance_estimate:
  - You have logarithms, so each ratio is the exponential of a difference.
  - The estimate needs the true ratios. The effective size needs only their sizes relative to each other.
  - For the size, subtract the largest log-ratio from all of them before you call exp. The largest
    ratio is then 1, so the sums cannot be 0.
categorical_kl:
  - Compute one term for each action, and sum over the last axis with dim=-1.
  - Try an old probability of 0. Its logarithm is minus infinity, and 0 times that is NaN.
  - torch.where(old_probs > 0, terms, 0.0) replaces those terms before the sum.
line_search:
  - Call measure(0.0) once, before the loop, to get the surrogate that you must exceed.
  - Start with the fraction 1. Return as soon as both conditions hold, and otherwise halve it.
  - Write the condition for accepting, not for rejecting, because every comparison with NaN is false.
    After the loop, return 0.0.
trust_region_step:
  - There are three parts. Compute the gradient, write a measure function, and call line_search.
  - table.log_softmax(dim=-1)[states, actions] gives each step's log-probability, and
    table[states].softmax(dim=-1) gives each step's distribution. Write a small function that turns a
    table into its surrogate, because you need it twice.
  - Make trainable = logits.clone().requires_grad_(), call backward() on its surrogate, and set
    step = step_size * trainable.grad. measure(fraction) evaluates logits + fraction * step.
clipped_policy_loss:
  - You have logarithms, so the ratio is the exponential of a difference.
  - Compute both products, with the ratio and with ratio.clamp(1 - clip_low, 1 + clip_high).
  - torch.minimum compares element by element. Negate the result, and do not average it.
ppo_update:
  - Build the three terms from the agent's present outputs on batch.observations. Then step.
  - clipped_policy_loss needs the new log-probabilities of batch.actions, the whitened advantages,
    and settings.clip twice. Average what it returns.
  - The order is optimizer.zero_grad(), loss.backward(), clip_grad_norm_(agent.parameters(), ...),
    optimizer.step().
play_episode:
  - One loop does it. Look at the observation, choose an action, take a step. What ends the loop?
  - env.reset() returns (observation, info), and env.step(action) returns (observation, reward,
    terminated, truncated, info). The observation is a NumPy array, and the action must be an int.
  - In each step, append torch.tensor(observation), sample with torch.multinomial from the softmax
    of the logits, step, and append the action and the reward. At the end, torch.stack the
    observations.
reinforce_update:
  - reinforce_loss needs a log-probability and a weight for each step. Make each as one flat tensor.
  - Call discounted_returns on each episode alone, and join the lists. Run the policy again on the
    observations, because the log-probabilities must carry a gradient.
  - Use torch.cat on the observations and actions, then log_softmax, and gather each action's entry.
    Whiten the returns. Then call optimizer.zero_grad(), loss.backward() and optimizer.step().
greedy_return:
  - This is play_episode's loop, which keeps only the rewards and never samples.
  - The likeliest action is the argmax of the logits.
  - For each episode, reset, and step until it is terminated or truncated. Add up all the rewards, and
    divide by the number of episodes.
train_reinforce:
  - The first two stages do the work. This one makes the network and the optimiser, and repeats them.
  - Make the optimiser once, before the loop. Set its rate in optimizer.param_groups[0]["lr"].
  - The policy is nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 2)). In each step, set
    the rate to lr * (1 - step / steps), play 8 episodes, call reinforce_update, and call log.
collect_steps:
  - This is play_episode, for several episodes, with more kept from each step.
  - Keep a list for each field. Compute the log-probability under torch.no_grad(). Keep
    next_observation before you reset.
  - Loop while there are fewer than count steps or the episode is not over. Reset when it is over.
    At the end, use torch.stack on a list of tensors and torch.tensor on a list of numbers, and
    return them in a dict.
add_advantages:
  - gae does the arithmetic. It needs the values of the observations and of the next observations.
  - gae works on (steps, environments), and you have one environment. x[:, None] adds that axis, and
    x[:, 0] removes it.
  - Run the critic twice under torch.no_grad(). Call gae with the rewards, both values, both kinds of
    end, gamma and lam. Add the values to the advantages to get the returns.
ppo_epochs:
  - There are two loops, one over the epochs and one over the minibatches.
  - torch.randperm(n).split(size) gives the row numbers of each minibatch. The old log-probabilities
    are in the batch. The new ones come from the actor.
  - For each minibatch, compute Categorical(logits=...).log_prob(actions), clipped_policy_loss with
    whitened advantages, and the error of the critic's output[:, 0]. Then zero_grad, backward and step.
train_ppo:
  - Each step calls the three earlier stages in order.
  - One Adam takes a list of both networks' parameters. The number of episodes in a batch is the
    number of steps that are terminated or truncated.
  - In each step, set the rate to 0.01 * (1 - step / steps), call collect_steps, add_advantages and
    ppo_epochs, and log the sum of the rewards divided by the number of episodes.
