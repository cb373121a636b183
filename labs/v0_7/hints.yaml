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
