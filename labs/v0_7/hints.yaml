view_text:
  - Go through all 49 cells, and collect a sort key and a line for each thing that is worth one.
  - A cell is 6 - row forward and column - 3 to the right. A negative number there means left.
    IDX_TO_OBJECT[kind] and IDX_TO_COLOR[colour] are the words, and image.tolist() gives plain ints.
  - Collect (forward + abs(right), abs(right), right, line), and sort that list. A line is the name,
    and then each of forward, left and right whose distance is above 0, with its word from COUNTS.
open_room:
  - Make the room, reset it, and turn its view into text.
  - room.reset(seed=seed) returns the view and a dict that you do not need.
  - Make room = GoToLocal(room_size=6, num_dists=2, max_steps=8), reset it, and return the room and
    view_text(view).
take_move:
  - room.step(move) returns five things, as CartPole's step did.
  - They are the view, the reward, terminated, truncated and a dict. Either flag ends the episode.
  - Return view_text(view), float(reward > 0), and terminated or truncated.
play_rooms:
  - Open a room for each seed. Keep each room's present text, its lists of texts and moves, and its
    reward. Then repeat a turn until no room is in play.
  - Keep a dict from a text to its three probabilities, new in each call. A turn first collects the
    different texts that are not in it, and calls the policy only if there are any.
  - Then, for each room in play, append its text, sample int(torch.multinomial(known[text], 1)),
    append that move, and call take_move. Do not remove from a list while you loop over it.
move_log_probs:
  - There are four steps. Find the different texts, tokenise them, run the model, and copy each
    result to all the places of its text.
  - 'tokenizer(prompts, padding=True, padding_side="left", return_tensors="pt") gives input_ids and
    attention_mask. Give the model both, and position_ids(attention_mask), and logits_to_keep=1.'
  - A word's id is tokenizer.encode(word)[0]. Take logits[:, -1, ids].log_softmax(dim=-1), and index
    it with the list of different.index(text) for all the texts.
move_advantages:
  - Build three flat lists, with an entry for each move. They hold its text, its return, and its
    episode's advantage.
  - group_norm_advantages takes the shape (1, episodes). In an episode of n moves, move t has the
    return reward * gamma ** (n - 1 - t).
  - Add the tensor of the episodes' advantages to step_advantages(texts, torch.tensor(returns),
    group_norm_advantages).
walker_loss:
  - You need two tensors of the shape (moves,). One is the chosen moves' log-probabilities, and the
    other is the entropies.
  - log_probs[range(len(moves)), moves] is the first. The probabilities are log_probs.exp().
  - The entropy is -(log_probs.exp() * log_probs).sum(dim=-1). Return -(advantages * chosen + bonus
    * entropy).mean().
train_walker:
  - Before the loop, freeze the embeddings, make Adam, and define a policy for play_rooms. It
    returns move_log_probs(model, tokenizer, texts).exp(), under torch.no_grad().
  - In a step, repeat each of random.sample(seeds, 4) 8 times in a row, and play. Join the results
    of move_advantages for each 8 episodes with torch.cat. Flatten the texts and the moves likewise.
  - Call move_log_probs on all the texts, now with the gradient, and then walker_loss. Then come
    zero_grad, backward, clip_grad_norm_, optimizer.param_groups[0]["lr"] = 1e-5 * min(step + 1, 4),
    step and log.
yes_probability:
  - It is p(yes) / (p(yes) + p(no)). Write both as exp(logit) / Z. What happens to Z?
  - A softmax over only the two logits gives it. So does a sigmoid.
  - Return torch.sigmoid(logits[:, yes] - logits[:, no]).
cohens_kappa:
  - You need three shares. How often do the lists agree, and how often does each say yes?
  - Independent lists agree when both say yes, or when both say no.
  - With yes rates a and b, chance is a * b + (1 - a) * (1 - b). Return 0 if that is 1, and
    otherwise the formula.
rubric_reward:
  - What does the best possible reply earn?
  - The top of the fraction adds every weight that is met, negative ones too. The bottom does not
    depend on the verdicts.
  - Divide the sum of the weights whose verdict is true by the sum of the weights above 0.
reverse_kl:
  - Get both sets of log-probabilities first. p is the exponential of the student's.
  - log_softmax stays finite where softmax followed by log does not. Divide by the temperature
    before it, and detach the teacher.
  - With s and t the two log-probabilities, return (s.exp() * (s - t)).sum(dim=-1).
distillation_losses:
  - There are three steps. Make the two inputs alike, call reverse_kl, and put each result in its
    place.
  - logits[:, :width].float() does the first. A bool mask can be used to write into a tensor.
  - Make table = torch.zeros(actions.shape, device=actions.device), set table[actions] to the result
    of reverse_kl, and return table.
same_reply:
  - Take both replies apart in the same way, and compare the parts.
  - Two ToolCall objects are equal if their names and their dicts of arguments are. The order of a
    dict's keys does not matter.
  - Call split_calls on each. Return whether the stripped words are equal and the lists of calls are.
continuation:
  - Cut the request into three parts at len(earlier). What must be true of each?
  - Check the length first, so that request[len(earlier)] exists and something follows it.
  - Return None unless request[:n] == earlier, request[n] is an assistant's message for which
    same_reply holds, and request[n + 1:] is not empty. Otherwise return that last part.
join_calls:
  - Keep a list of sequences. For each call, decide whether it belongs to the last one.
  - Either way, the sequence's ids become prompt + reply. Only the start of the mask differs.
  - If the prompt starts with the last sequence's ids, take that sequence's mask and remove it from
    the list. Otherwise take an empty mask. Pad the mask with False to the prompt's length, add True
    for each id of the reply, and append.
