token_log_probs:
  - There are three steps. Scale the logits, turn them into log-probabilities, and pick one entry
    for each token.
  - The logarithm of a softmax is -inf once a probability rounds to 0. log_softmax does both in one
    step and stays accurate. The vocabulary is dimension -1, however many come before it.
  - gather(-1, index) picks the entries, but its index needs as many dimensions as the logits. Pass
    tokens[..., None], then remove that dimension again with squeeze(-1).
top_p_filter:
  - Sort each row with the likeliest token first. Where in the running total does the nucleus end?
  - A token stays if the tokens before it hold less than top_p, which is its cumsum minus its own
    probability. That rule keeps the first token, and the one that takes the total to top_p.
  - probs.sort(dim=-1, descending=True) gives the sorted values and their order. Set those outside
    the nucleus to 0, and divide by each row's sum. Undo the sort with
    torch.zeros_like(probs).scatter(-1, order, ...).
position_ids:
  - A real token's position is the number of real tokens before it in its row.
  - A running total of the mask along the row counts the real tokens so far, this one included.
  - Subtract 1 from attention.long().cumsum(dim=1). Padding on the left is then -1, so clamp it.
join_turns:
  - Build both lists in one loop, a turn at a time. They must always have the same length.
  - Loop over zip(contexts, replies). Mark a token by where it came from, never by its id, because
    a context can hold the same ids as a reply.
  - Each turn adds context + reply + [end_of_turn] to the ids. To the marks it adds len(context)
    times False, then len(reply) + 1 times True.
sft_labels:
  - Two conditions must both hold for a token to be learned. Neither depends on its id.
  - The & operator joins two bool tensors. Then choose, place by place, between the id and IGNORE.
  - torch.where(condition, ids, IGNORE) chooses, and makes a new tensor, so ids stays as it was.
sft_loss:
  - First match each position's logits with the label that they predict. Then add up the losses
    of the labels that count.
  - logits[:, :-1] predicts labels[:, 1:]. torch.nn.functional.cross_entropy takes logits of shape
    (n, vocabulary) and labels of shape (n,), and it skips labels of -100.
  - Flatten both with reshape, and call cross_entropy with reduction="sum", because its default is
    this micro-batch's own mean. Divide by n_tokens.
bradley_terry_loss:
  - Only the gap, chosen - rejected, matters. The loss is -log σ of it.
  - In float32, σ(-200) rounds to 0 and its logarithm is -inf, though the true value is about -200.
    Look for a function that takes both steps at once.
  - Negate torch.nn.functional.logsigmoid of the gap, and do not average it.
sequence_scores:
  - First find the position of each row's last real token. The number of real tokens does not tell
    you, because there may be padding on the left.
  - Multiply the mask by torch.arange(tokens). Padding becomes 0, so the largest entry in a row is
    the position that you want.
  - hidden[torch.arange(rows), last] picks one state from each row. The head makes that (rows, 1),
    and squeeze(-1) removes the last dimension only.
win_rate:
  - Give each pair 1, 0.5 or 0 points, and average them.
  - first > second and first == second are bool tensors, and .float() turns them into 1 and 0.
  - Add half of the ties to the wins and take the mean. .item() makes it a Python float.
calibration_error:
  - First give each prediction the number of its bin. Then work through the bins one at a time.
  - (confidence * bins).long() rounds down to the bin's number. For a confidence of exactly 1
    it gives a number that is too large by 1, so clamp it.
  - With inside = index == b, skip the bin unless inside.any(). Its share is inside.float().mean(),
    and its gap is between confidence[inside].mean() and correct[inside].float().mean().
read_prompts:
  - The model needs the ids, the attention mask and the positions. All three have the same shape.
  - Start the ids and the mask as zeros of torch.long, and write each prompt, as a tensor, at the right
    end of its row. Your position_ids turns the mask into positions.
  - Call the model under torch.no_grad() with use_cache=True. Return output.logits[:, -1],
    output.cache and the mask.
read_tokens:
  - The cache holds all earlier tokens. Which inputs cover only the new token, and which covers all?
  - Only the attention mask covers all tokens. Add a column of ones of its own dtype.
  - The ids are tokens[:, None], and the positions are position_ids(attention)[:, -1:]. Pass the
    cache too, and return the same three things as read_prompts.
generate:
  - Call read_prompts once. Then repeat two steps. Choose a token for each row, and call read_tokens.
  - A finished row stays in the batch. Remember which rows have finished, and ignore their tokens.
  - In each step, use argmax, or top_p_filter and torch.multinomial. Append each token to its unfinished
    reply, and mark the rows that wrote the end token. Stop if all have finished, or if that was the
    last allowed token. Otherwise call read_tokens.
chat_row:
  - join_turns wants the ids that come before each reply, and the ids of each reply.
  - For each assistant message, the template of all earlier messages gives every id up to it. Only
    those after the previous reply's end token are new.
  - Count the ids that you have used so far, the end tokens included. Cut each template's ids at
    that count, encode the reply's text, and give both lists to join_turns.
pad_rows:
  - Make three tensors of zeros as wide as the longest row, and fill them in.
  - The attention mask comes from a row's length. It cannot come from the ids, since 0 is a token too.
  - For each row, assign to [number, :len(ids)] in all three. Use torch.long for the ids and
    torch.bool for the masks.
sft_update:
  - Pad the rows, run the model, and use your sft_labels and sft_loss.
  - sft_loss does the shift itself. It also needs the number of written tokens.
  - After the loss come optimizer.zero_grad(), loss.backward() and optimizer.step(). Return
    loss.item().
train_sft:
  - Make the optimiser once. Then in each step, choose chats and call sft_update on their rows.
  - random.sample(chats, 24) chooses them. The rate is in optimizer.param_groups[0]["lr"].
  - In each step, set the rate to lr * (1 - step / steps), make a chat_row of each chat, and give
    log the result of sft_update.
