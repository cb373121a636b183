parse_tool_calls:
- 不管开始标签后面跟着什么，每个开始标签都对应列表中的一项。所以先在开始标签处把回复切开，再逐段检查。
- reply.split("<tool_call>")[1:] 得到各段。piece.partition("</tool_call>") 得到第一个结束标签之前的文本；如果没有结束标签，返回值的中间一项为空。注意，合法的 JSON 也可能是列表或数字。
- 对带有结束标签的每一段，在 try 中调用 json.loads，并捕获 ValueError 和 RecursionError。用 isinstance 检查：只有结果是 dict、.get("name") 是 str、.get("arguments") 是 dict 时，才追加 ToolCall。其余情况一律追加 None。
evaluate_arithmetic:
- 树要么是一个数，要么是一个运算符加上两棵更小的树，所以可以让函数递归调用自身。先写好五种运算，再在两侧的值都求出之后加上检查。
- 检查只用到两侧的值，用不到运算结果。Fraction 的 denominator 为 1 时就是整数。Python 用 ** 表示乘方。
- 遇到 Fraction 就原样返回，否则先求 left，再求 right。对于 ^，若 right.denominator != 1 则抛出 ValueError；若 left 为 0、1 或 -1，预估值为 0，否则为 bits(left) * abs(right)。对于其他运算，预估值为 bits(left) + bits(right)。预估值超过 MAX_BITS 就抛出 OverflowError，最后才做计算。
tool_turn:
- 一共有两种情况，只看 observations 就能区分。哪种情况下才需要看回复的文本？
- 用 Turn(ask=..., scores=...) 就够了。`ask` 是一个字典，把座位映射到它的新消息；省略这个参数，回合就会结束。
- '有观测时，ask 取 {SEAT: messages}，tool_calls 记为观测的个数，tool_errors 记为其中 failure 不是 None 的个数。没有观测时，若 truth 为空则返回 Turn()，否则返回 Turn(scores={"accuracy": float(grade_answer(reply, truth))})。'
play_together:
- 按轮循环，不要按局循环。每一轮中，先收集请求，调用一次 generate，把补全分给各局，再调用一次 advance。
- 每轮开始时，新建一个列表，放入有座位在等待的局；列表为空就停止。各局等待的座位数可能不同，所以第三个补全未必属于第三局。
- 把所有进行中的局的 game.waiting.values() 展平，传给 generate。维护一个从 0 开始的位置，每局取走接下来的 len(game.waiting) 个补全，并把位置相应后移。最后把由 (game, 它的补全) 组成的列表传给 advance。
action_masks:
- 先考虑 per_turn 为假的情况。唯一的那个掩码有多长？哪些位置为真？
- 写一个辅助函数，根据区间列表生成一个掩码，掩码的长度等于最后一个区间的终点。per_turn 为真时，每次只传给它一个区间。
- 辅助函数 helper 接收区间列表 chosen，先生成 [False] * chosen[-1][1]，再把 range(start, end) 中的每个位置设为 True。per_turn 为真时返回 [helper([span]) for span in spans]，否则返回 [helper(spans)]。
run_calls:
- 用 parse_tool_calls 找出调用。每次调用都要有且只有一个结果，错误的调用也不例外。
- 调用可能是 None，可能指定了别的工具，可能缺少参数，参数的值也可能是数字。
- 对每次调用检查这四点。都没有问题就追加 calculator(expression)，否则追加一条错误文本。计算器从不抛出异常，它自己的错误也以文本形式返回。
result_tokens:
- 找一段含有 tool 消息的对话，打印 tokenizer.apply_chat_template(chat, tokenize=False) 看看。许多模板会在每段对话的开头加上系统提示词，所以不要单独渲染结果。
- 把一段完整的对话渲染成文本，其中包括一个问题、一条便于事后找到的回复，以及各个结果。你只需要这条回复的结束符之后的内容。
- 把回复设为 "THE_REPLY"，并传入 add_generation_prompt=True 和 tokenize=False。取 text.partition("THE_REPLY" + tokenizer.eos_token)[2]，再用 add_special_tokens=False 编码。
play_agents:
- 每一行当前的全部词元编号，就是它下一条回复的提示词。
- 用一个列表记下仍在进行的回合。采样得到的词元编号原样追加，标为 True；结果的词元标为 False。
- 最多重复四次：对仍在进行的行调用 generate，然后解码每条回复并调用 run_calls。回合继续的条件是：有调用结果，回复带有结束符，而且轮次还没用完。
train_agent:
- 与 train_grpo 不同的只有采样。掩码已经把工具结果排除在损失之外了。
- 随机取 8 个任务，每个连续重复 8 次，把它们的题目传给 play_agents。
- 把每个回合的最后一条回复和标准答案传给 reward。然后调用 row_advantages 和 grpo_update，并用 log 记录平均奖励。
turn_advantages:
- 先建一张回报表，再调用 compare。哪些回报必须放在同一行？
- 设 paid 是一个回合的奖励列表，它在第 t 轮的回报就是 sum(paid[t:])。回合结束后，这样算会得到 0，但实际应保持为最后一轮的回报。compare 要求每轮一行，而返回值要求每个回合一行。
- 对小于最大长度的每个 t，用各回合的 sum(paid[min(t, len(paid) - 1):]) 构成一行。把这些行转成 float32 张量，传给 compare，再用 .T 转置。
step_advantages:
- 从全零张量开始，每次填入一个状态的各步。group_by_state 已经导入好了。
- 张量可以用位置列表来读写。compare 的输入还需要多一个维度。
- 对含有两个或更多位置的每一组，把 advantages[places] 设为 compare(returns[places][None])[0]。
gigpo_advantages:
- 为两个层级各建一个一维张量，每步占一个元素，再把两者相加。
- 在回合这一级，比较各回合的总奖励，再把每个结果按该回合的步数重复。在步这一级，从每个回合的末尾倒着算出折扣回报，再全部传给 step_advantages。
- 前者是 compare(totals[None])[0].repeat_interleave(lengths)。后者用 g = reward + gamma * g 倒着算，每个回合都从 g = 0 开始。状态也要按同样的顺序展平。
split_passages:
- 先找出各个自然段，把每个都表示为词的列表，再分别切分每个列表。
- 用 re.split(r"\n\s*\n", text) 得到各个自然段，用 .split() 得到其中的词。每个窗口的起点比前一个窗口靠后 most_words - overlap 个词。
- 对含有词的自然段，让 start 从 0 开始，追加当前窗口。如果 start + most_words 达到了总词数，就停止；否则给 start 加上 most_words - overlap，再重复。
was_retrieved:
- 把答案和每个结果都转成词的列表，问题就变成了一个列表是否出现在另一个列表之中。
- 把答案的列表与每个等长的切片比较。空列表在任何位置都能匹配，所以要先处理这种情况。
- 对每个结果的词列表，遍历其中的每个起点 start，检查 found[start:start + len(wanted)] 是否等于 wanted。一旦匹配就返回 True。
next_context:
- 按文档字符串中的顺序，为每条规则写一个 `if` 和一个 `return`。空的笔记也是笔记。
- '{**message, "content": text} 可以得到只改了一个键的新字典。exchanges[-window:] 是最近的几轮交互，取出后还要展平。'
- 先判断 `notes is not None`，再判断 0 < settings.window < len(exchanges)，然后对 notes_every 做同样的判断。有笔记时，把 opening[:-1]、opening[-1] 修改后的副本和 exchanges[-1] 拼接起来。最后一条规则返回 exchanges[-1][1:]。
extract_code:
- 逐行扫描回复，并记住当前是否处在代码块之内。
- 遇到以三个反引号开头的行，就切换这个状态。如果它开启了一个代码块，就新建一个列表来存放各行。
- 在代码块开启之前，保持 `block = None`。把代码块内的每一行都加入其中。最后，如果 block 是 None 就取整条回复，否则把它的各行拼接起来，再去掉首尾空白后返回。
code_turn:
- 先判断回合是否继续。两种失败中，哪一种可以影响这个判断？
- 带有 `ask` 的 Turn 让回合继续，只有 `reward` 和 `scores` 的 Turn 则结束回合。失败信息为空，表示测试通过。
- 如果 visible_failure and n_attempts < attempts 成立，就再次请求回复。否则令 visible 为 `not visible_failure`，correct 为 `visible and not hidden_failure`。奖励是 correct * retry_factor ** (n_attempts - 1)，四项指标也都可以由这两个值得出。
may_see:
- 为文档字符串中的每一条各写一个分支。哪一条都不符合的事件，应该怎样处理？
- '`seat` 是观看者，event.player 是事件涉及的人。有些事件不涉及任何玩家，所以只在 `role` 事件中查询 roles[event.player]。'
- 令 is_wolf 为 roles[seat] == "werewolf"，对狼人专属的三种事件返回它。对 `role`，返回“event.player 就是该座位，或者两人都是狼人”是否成立。对五种私密事件，返回 event.player == seat。最后，返回该事件是否属于九种公开事件之一。
team_reward:
- 对受训一方来说，一局有四种结局。把它们列出来，并写明各自的奖励。
- 先看 failed_side。对局提前结束时，winner 是 None，但这不算失败。
- 如果 failed_side 是 None，那么 winner == side 时返回 1.0，否则返回 0.0。如果不是 None，那么 failed_side == side 时返回 -0.1，否则返回 None。
multi_step_advantages:
- 一共两步：比较和重复。按什么顺序做，每个回合才只计一次？
- compare 需要一张表，而你只有一组，所以要在调用前加一个维度，调用后再去掉。torch.repeat_interleave 可以把每个元素各自重复指定的次数。
- compare(rewards[None])[0] 为每个回合给出一个优势。对它调用 .repeat_interleave(n_replies) 即可。
opponent_probabilities:
- 先给每个对手一个权重，再把权重转成概率。
- 权重随失败率 1 - win_rate 增大。只有这一项要取 focus 次幂。如果权重全是 0，你的除数会是多少？
- 构造由 share * (1 - rate) ** focus 组成的列表。如果总和为 0，就改用 shares。再把每一项除以列表的总和。
draw_opponents:
- 一个训练步需要随机抽取几次？是每局一次，还是每组一次？
- rng.choices(pool, weights=..., k=...) 会独立地抽取 k 次。
- 抽取 n_groups 个对手，再构造一个列表，让每个对手连续出现 group_size 次。
cross_play_table:
- 先写一个计算单个格子的辅助函数，再在两层嵌套的循环中调用它。
- 被丢弃的对局是 None，败局是 0。用 `if result` 会把两者都去掉。
- 在每一格中，保留不是 None 的结果，返回它们的均值和个数。外层循环遍历执第一方的玩家。
worst_cases:
- 行玩家的成绩就是它的那一行。列玩家的成绩在哪里？那些数字统计的是谁的胜率？
- zip(*rates) 可以得到各列。行玩家成绩最好的地方，就是列玩家成绩最差的地方。
- 返回 [min(row) for row in rates]，以及每一列的 1 - max(column)。
