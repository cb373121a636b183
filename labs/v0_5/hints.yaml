parse_tool_calls:
  - The list has one item for each opening tag, whatever follows it. So cut the reply at the
    openings first, and then check each piece alone.
  - reply.split("<tool_call>")[1:] gives the pieces. piece.partition("</tool_call>") gives the text
    before the first closing, and an empty middle if there is none. Valid JSON may still be a list
    or a number.
  - For each piece that has a closing, call json.loads inside try, and catch ValueError and
    RecursionError. Append a ToolCall only if isinstance shows a dict, with a str for .get("name")
    and a dict for .get("arguments"). In every other case, append None.
evaluate_arithmetic:
  - A tree is a number, or an operator with two smaller trees, so let the function call itself.
    Write the five operators first. Then add the checks, after both sides' values are known.
  - The checks need only the two sides' values, never the result. A Fraction is whole if its
    denominator is 1, and Python writes a power as **.
  - Return a Fraction as it is. Otherwise work out left, then right. For ^, raise ValueError if
    right.denominator != 1, and predict 0 if left is 0, 1 or -1, else bits(left) * abs(right). For
    the rest, predict bits(left) + bits(right). Raise OverflowError above MAX_BITS, then compute.
tool_turn:
  - There are two cases, and the observations alone tell them apart. In which of them does the
    reply's text matter?
  - Turn(ask=..., scores=...) is all that you need. `ask` is a dict from a seat to its new messages,
    and leaving it out ends the episode.
  - 'With observations, ask {SEAT: messages}, and score tool_calls as their number and tool_errors
    as the number whose failure is not None. With none, return Turn() if truth is empty, and
    otherwise Turn(scores={"accuracy": float(grade_answer(reply, truth))}).'
play_together:
  - Loop over rounds, not over games. In each round, gather the requests, generate once, give each
    game its completions, and advance once.
  - Begin each round with a new list of the games that have a seat waiting, and stop if it is
    empty. Games may have different numbers of seats waiting, so the third completion need not
    belong to the third game.
  - Flatten game.waiting.values() over the games in play, and pass that to generate. Keep a position
    that starts at 0. Each game takes the next len(game.waiting) completions and moves the position
    on. Pass the list of (game, its completions) to advance.
action_masks:
  - Start with per_turn false. How long is the one mask, and which of its places are true?
  - Write a helper that makes one mask from a list of spans. The mask is as long as the last span's
    end. With per_turn, the helper gets one span at a time.
  - The helper takes a list of spans, chosen. It starts from [False] * chosen[-1][1], and sets each
    place in range(start, end) to True. Return [helper([span]) for span in spans] if per_turn, and
    [helper(spans)] if not.
turn_advantages:
  - Build a table of returns first, and call compare afterwards. Which returns must share a row?
  - If paid is one episode's list of rewards, its return at turn t is sum(paid[t:]). Past its end
    that would be 0, but it must stay at the return of its last turn. compare needs a row for each
    turn, and the result needs a row for each episode.
  - For each t below the longest length, make a row of sum(paid[min(t, len(paid) - 1):]) over the
    episodes. Turn the rows into a float32 tensor, pass it to compare, and transpose with .T.
may_see:
  - Give each line of the docstring a branch of its own. What should happen to an event that
    matches none of them?
  - '`seat` is who is looking, and event.player is whom the event is about. Some events have no
    player, so look up roles[event.player] only for a `role` event.'
  - Let is_wolf be roles[seat] == "werewolf", and return it for the wolves' three kinds. For `role`,
    return whether event.player is the seat or both are wolves. For the five private kinds, return
    event.player == seat. Last, return whether the kind is among the nine public ones.
team_reward:
  - A game can end in four ways for the trained side. List them, with what each pays.
  - Look at failed_side first. If a game ended early, its winner is None, and that is not a loss.
  - If failed_side is None, return 1.0 when winner == side and 0.0 when not. Otherwise return -0.1
    when failed_side == side, and None when not.
multi_step_advantages:
  - There are two steps, comparing and repeating. In which order does each episode count just once?
  - compare needs a table, and you have one group, so add a dimension before the call and remove
    it afterwards. torch.repeat_interleave repeats each item its own number of times.
  - compare(rewards[None])[0] has one advantage for each episode. Call .repeat_interleave(n_replies)
    on it.
run_calls:
  - parse_tool_calls finds the calls. Each needs exactly one result, even a bad one.
  - A call can be None, name another tool, lack the argument, or hold a number in it.
  - For each call, check those four things. Append calculator(expression) if all are fine, and an
    error text if not. The calculator never raises, and returns its own errors as text.
result_tokens:
  - Print tokenizer.apply_chat_template(chat, tokenize=False) for a chat with a tool message in it.
    Many templates open every chat with a system prompt, so do not render the results alone.
  - Render a whole chat as text, with a question, a reply that you can find again, and the results.
    You need only what follows that reply's end token.
  - Let the reply be "THE_REPLY", and pass add_generation_prompt=True and tokenize=False. Take
    text.partition("THE_REPLY" + tokenizer.eos_token)[2], and encode it with
    add_special_tokens=False.
play_agents:
  - A row's ids so far are also the prompt for its next reply.
  - Keep a list of the episodes that are still playing. Append the sampled ids as they are, marked
    True, and the result tokens marked False.
  - Repeat up to four times. Call generate on the playing rows, then decode each reply and call
    run_calls. An episode continues only if it has results and an end token, and a turn is left.
train_agent:
  - Only the sampling differs from train_grpo. The mask already keeps tool results out of the loss.
  - Repeat each of 8 random tasks 8 times in a row, and give play_agents their questions.
  - Give reward each last reply and its truth. Then call row_advantages and grpo_update, and log the
    mean reward.
opponent_probabilities:
  - First give each opponent a weight. Then turn the weights into probabilities.
  - The weight grows with the rate of losses, 1 - win_rate. Only that is raised to the power focus.
    What would you divide by if every weight were 0?
  - Make the list share * (1 - rate) ** focus. If its sum is 0, take the shares instead. Divide each
    entry by the list's sum.
draw_opponents:
  - How many random draws does a step need, one for each game or one for each group?
  - rng.choices(pool, weights=..., k=...) makes k independent draws.
  - Draw n_groups opponents. Then build a list that holds each of them group_size times in a row.
cross_play_table:
  - Write a helper for one cell first. Then call it in two nested loops.
  - A dropped game is None, and a loss is 0. `if result` would remove both.
  - In a cell, keep the results that are not None, and return their mean and their number. The outer
    loop is over the first side's players.
worst_cases:
  - A row player's results are its row. Where are a column player's, and whose wins do they count?
  - zip(*rates) gives the columns. A column player does worst where the row player does best.
  - Return [min(row) for row in rates], and 1 - max(column) for each column.
split_passages:
  - Find the paragraphs first, as lists of words. Then cut each list by itself.
  - re.split(r"\n\s*\n", text) gives the paragraphs, and .split() the words. Each window starts
    most_words - overlap words after the one before.
  - For a paragraph that has words, start at 0. Append the window. If start + most_words reaches the
    number of words, stop. Otherwise add most_words - overlap to start, and repeat.
was_retrieved:
  - Turn the answer and each result into lists of words. The question is then whether one list
    occurs within the other.
  - Compare the answer's list with each slice of the same length. An empty list would match
    everywhere, so deal with it first.
  - For each result's words, and each start among them, test whether found[start:start + len(wanted)]
    equals wanted. Return True at the first match.
step_advantages:
  - Start from zeros, and fill in one state's steps at a time. group_by_state is imported for you.
  - A tensor can be read and written with a list of places. compare needs one more dimension.
  - For each group with two or more places, set advantages[places] to
    compare(returns[places][None])[0].
gigpo_advantages:
  - Make two flat tensors with an entry for each step, one for each level. Then add them.
  - For the episode level, compare the totals, and repeat each result for its episode's steps. For
    the step level, work out each episode's discounted returns from its end backwards, and pass all
    of them to step_advantages.
  - compare(totals[None])[0].repeat_interleave(lengths) is the first. For the second, go backwards
    with g = reward + gamma * g, starting each episode at g = 0. Flatten the states in the same order.
extract_code:
  - Go through the reply line by line, and remember whether you are inside a block.
  - A line that starts with three backticks switches that state. When it opens a block, begin a new
    list of lines.
  - Keep `block = None` until a block opens. Add each line inside a block to it. At the end, return
    the reply if block is None, or else its lines joined, and strip the result.
code_turn:
  - First decide whether the episode goes on. Which of the two failures may affect that?
  - A Turn with `ask` goes on, and one with only `reward` and `scores` ends the episode. An empty
    failure means that the tests passed.
  - Ask again if visible_failure and n_attempts < attempts. Otherwise let visible be
    `not visible_failure`, and correct be `visible and not hidden_failure`. The reward is
    correct * retry_factor ** (n_attempts - 1), and the four scores follow from those two.
next_context:
  - Give each rule an `if` and a `return`, in the docstring's order. Empty notes are still notes.
  - 'A new dict with one key changed is {**message, "content": text}. exchanges[-window:] is the
    latest exchanges, which you must then flatten.'
  - Test `notes is not None`, then 0 < settings.window < len(exchanges), then the same for
    notes_every. With notes, join opening[:-1], the changed copy of opening[-1], and exchanges[-1].
    The last rule returns exchanges[-1][1:].
