kl_estimate:
  - All three estimates are functions of d. What does each give when d is 0?
  - All three are 0 there, so one mask on d serves them all. Masking the result is too late for k3,
    whose exp may have overflowed by then.
  - Start with d = torch.where(mask, log_probs - reference_log_probs, 0.0), then choose the formula
    by the estimator's name.
token_rewards:
  - Build it in two parts, a charge on every action and one payment in each row.
  - The last action is not at mask.sum() - 1, because a prompt or tool output may come before it.
    You need the largest position at which the mask is true.
  - With positions = torch.arange(mask.shape[1]), that is (mask * positions).argmax(dim=1). Add the
    rewards there to -kl_coef * kl * mask.
token_gae:
  - Walk backwards through the columns, as gae walked through time, with all the rows at once.
  - Carry two tensors of shape (rows,), the next action's value and its advantage. Both start at 0.
    What should happen to them at a token that is not an action?
  - They pass it unchanged. Update each with torch.where(mask[:, t], new, carried), and store the
    advantage only where the mask is true.
whiten_tokens:
  - whiten already does the arithmetic. The work is to show it only the actions.
  - values[mask] is a flat tensor of all the batch's actions. Multiplying by the mask would not do,
    because the zeros would count in the mean.
  - Start from torch.zeros_like(values), and assign the whitened actions to its [mask].
clipped_value_loss:
  - There are two predictions, the value and its clipped copy, and each has a squared error.
  - The clipped copy lies between old_values - clip and old_values + clip. clamp accepts tensors
    as its bounds.
  - Take torch.maximum of the two squared errors and halve it. Do not average.
adapt_kl_coef:
  - The error says how far the KL is from its target, as a share of the target.
  - These are plain floats, so Python's min and max can do the clipping.
  - min(max(x, -0.2), 0.2) clips x. Clip the error first, and only then multiply it by rate.
implicit_rewards:
  - A reply's probability is the product of its tokens' probabilities. What is its logarithm?
  - Subtract token by token, and let only the reply's tokens into the sum.
  - Multiply the difference by the mask, sum over dim=1, and multiply by beta.
dpo_loss:
  - With ε = 0 this is the reward model's loss, given another kind of score.
  - bradley_terry_loss(chosen, rejected) is the loss if the label is right. What is it if the label
    is wrong?
  - Swap the arguments for the wrong label. Weigh the first loss by 1 - ε and the second by ε, and
    add them.
ipo_loss:
  - An implicit reward is β times a log-ratio, and the formula wants the log-ratios.
  - So h is the difference between the two rewards, divided by beta.
  - Subtract 1 / (2 * beta) from h, with those brackets, and square the result.
centred_advantages:
  - A group is a row. Subtract its mean, then try eight rewards of 0.1.
  - mean(dim=1, keepdim=True) lines up with the rows. To find equal rewards, compare the rewards
    themselves, not their distance from the mean.
  - A row varies if its amax is above its amin, both with dim=1 and keepdim=True. Multiply the
    centred rewards by that.
leave_one_out_advantages:
  - Each sample has its own baseline, but you need no loop to find them.
  - The sum of the others is the row's sum minus the sample itself. How many others are there?
  - With n = rewards.shape[1], the baseline is (rewards.sum(dim=1, keepdim=True) - rewards) / (n - 1).
group_norm_advantages:
  - You have already written the top of the fraction.
  - The 1e-9 prevents 0 / 0, but it magnifies any rounding error above it. centred_advantages leaves
    none when the rewards are equal.
  - Divide centred_advantages(rewards) by rewards.std(dim=1, keepdim=True) + 1e-9. torch's std
    divides by n - 1 already.
loss_weights:
  - A mean of n things is a sum in which each has the weight 1/n. What is n for each reduction?
  - For token_mean, all the batch's actions share 1 equally. For sequence_mean, the rows share 1
    equally, and each row's actions then share its part.
  - The first is mask / mask.sum(). For the second, divide the mask by mask.sum(dim=1, keepdim=True)
    and by the number of rows.
grpo_loss:
  - Four earlier exercises do the arithmetic, and the stub imports them. Write down the shape that
    each one takes and returns.
  - The advantages are (prompts, samples), and the tokens need (rows, tokens). Flatten them and add
    an axis. Replace the new and the old log-probabilities by 0 where the mask is false.
  - Use torch.where(mask, x, 0.0) on log_probs and on old_log_probs.detach(). Add kl_coef times the
    k3 of kl_estimate, with the reference detached, to clipped_policy_loss. Multiply by
    loss_weights(mask, "sequence_mean"), and sum.
grpo_diagnostics:
  - Each figure is a mean. The first is over the groups, and the other two are over the written tokens.
  - A group is idle if all its advantages are 0. For the clip, make one bool table for each sign of
    the advantage, and join the two with the operator |.
  - With A = advantages.flatten()[:, None], one table is (A > 0) & (ratios > 1 + clip). The share of
    a table is table[mask].float().mean().item().
token_entropy:
  - Divide the logits by the temperature before anything else. The vocabulary is the last axis.
  - If a probability rounds to 0, its log is -inf, and 0 times that is NaN. Can you get log p
    without going through p?
  - log_softmax(dim=-1) gives a finite log p, and its exp is p. Multiply them, sum over dim=-1 and
    negate.
pair_rows:
  - Each pair gives two chats of two messages.
  - A message is a dict with a role and a content. chat_row turns a chat into a row.
  - For each pair, make the user's message once. Append the chat_row with the chosen reply to one list,
    and that with the rejected reply to the other.
written_log_probs:
  - Which position's logits give the probability of the token at position t?
  - Those at t - 1. So pair logits[:, :-1] with ids[:, 1:]. The result lacks its first column.
  - Call token_log_probs on those two at temperature 1, put a column of zeros in front with torch.cat,
    and multiply by written.
dpo_update:
  - You need written_log_probs from both models, and only one of them with a gradient.
  - Pad chosen + rejected as one batch. Then the first half of implicit_rewards is for the chosen.
  - Take the mean of dpo_loss of the two halves, with label_smoothing 0. Add minus the sum of the
    chosen log-probabilities, divided by their number of written tokens. Then zero_grad, backward and step.
train_dpo:
  - This is train_sft with other data, and one more model.
  - reference = model would be the same object, and would train too. Use copy.deepcopy, once.
  - Give Adam a list of two dicts, each with "params" and "lr". LinearLR(optimizer, 1.0, 0.0, steps)
    lowers both rates. In each step, call pair_rows on 24 random pairs, give log the result of
    dpo_update, and call the schedule's step.
sample_groups:
  - Make a list that holds each prompt size times in a row, and call generate once.
  - The prompt is tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]. The
    end token is tokenizer.eos_token_id.
  - A row is prompt + reply, with False for each prompt token and True for each reply token. Decode
    the reply with skip_special_tokens=True, and give reward that text and its task's truth.
row_advantages:
  - group_norm_advantages does the arithmetic. Which shape does it take?
  - It takes (groups, size), with one group in each row.
  - Make a tensor, view it as (-1, size), call group_norm_advantages, and flatten the result.
grpo_update:
  - Each epoch is a forward pass, a loss for each token, a mean over the written ones, and a step.
  - Pair logits[:, :-1] with ids[:, 1:] and written[:, 1:]. The old log-probabilities are those of
    the first epoch, detached.
  - Spread the advantages with advantages[:, None].expand_as(log_probs), call clipped_policy_loss
    with 0.2 for both clips, and take losses[mask].mean(). Then zero_grad, backward and step.
train_grpo:
  - Each step calls the three earlier stages in order.
  - Make the optimiser once, before the loop. random.sample(tasks, 8) chooses the tasks.
  - In each step, call sample_groups, row_advantages and grpo_update, and log the mean reward.
