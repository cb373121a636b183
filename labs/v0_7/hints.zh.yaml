view_text:
- 遍历全部 49 个格子，为每样需要描述的东西收集一个排序键和一行文本。
- 一个格子位于前方 6 - row 格、右侧 column - 3 格，后者为负表示在左侧。对应的单词是 IDX_TO_OBJECT[kind] 和 IDX_TO_COLOR[colour]，用 image.tolist() 可以得到普通的整数。
- 收集 (forward + abs(right), abs(right), right, line)，再对这个列表排序。每一行先写名称，然后在 forward、left 和 right 中，把距离大于 0 的依次写出，并跟上 COUNTS 中对应的单词。
open_room:
- 创建房间，将它重置，再把视野转换成文本。
- room.reset(seed=seed) 返回视野，以及一个你用不到的字典。
- 创建 room = GoToLocal(room_size=6, num_dists=2, max_steps=8)，将它重置，然后返回房间和 view_text(view)。
take_move:
- room.step(move) 返回五个值，与 CartPole 的 step 一样。
- 它们是视野、奖励、terminated、truncated 和一个字典。两个标志中任何一个为真，回合就结束。
- 返回 view_text(view)、float(reward > 0) 以及 terminated or truncated。
play_rooms:
- 为每个种子打开一个房间。保存每个房间的当前文本、文本列表、动作列表和奖励。然后一个轮次接一个轮次地运行，直到所有房间都结束。
- 用一个字典保存每段文本对应的三个概率，每次调用都新建。每个轮次先收集不在字典中的文本并去重，只有存在这样的文本时，才调用策略。
- 然后，对每个尚未结束的房间，追加它的文本，用 int(torch.multinomial(known[text], 1)) 采样，追加得到的动作，再调用 take_move。遍历列表时，不要从中删除元素。
move_log_probs:
- 分四步：找出互不相同的文本，分词，运行模型，再把每个结果复制到对应文本出现的所有位置。
- tokenizer(prompts, padding=True, padding_side="left", return_tensors="pt") 会给出 input_ids 和 attention_mask。把这两者连同 position_ids(attention_mask) 和 logits_to_keep=1 一起传给模型。
- 单词的词元编号是 tokenizer.encode(word)[0]。先取 logits[:, -1, ids].log_softmax(dim=-1)，再对每段文本求 different.index(text)，用得到的列表对它做索引。
move_advantages:
- 构造三个一维列表，每个动作各占一项，分别存放它的文本、它的回报，以及它所在回合的优势。
- group_norm_advantages 接受的形状是 (1, episodes)。在有 n 个动作的回合中，动作 t 的回报是 reward * gamma ** (n - 1 - t)。
- 把回合优势组成的张量与 step_advantages(texts, torch.tensor(returns), group_norm_advantages) 相加。
walker_loss:
- 你需要两个形状为 (moves,) 的张量：一个是所选动作的对数概率，另一个是熵。
- 前一个是 log_probs[range(len(moves)), moves]。概率是 log_probs.exp()。
- 熵是 -(log_probs.exp() * log_probs).sum(dim=-1)。返回 -(advantages * chosen + bonus * entropy).mean()。
train_walker:
- 在循环开始之前，冻结嵌入表，创建 Adam，并为 play_rooms 定义一个策略。这个策略在 torch.no_grad() 下返回 move_log_probs(model, tokenizer, texts).exp()。
- 在每一步中，把 random.sample(seeds, 4) 中的每个种子连续重复 8 次，然后运行。每 8 个回合调用一次 move_advantages，用 torch.cat 把结果拼接起来。文本和动作也照此展平。
- 对所有文本调用 move_log_probs，这次要带梯度，再调用 walker_loss。之后依次是 zero_grad、backward、clip_grad_norm_、optimizer.param_groups[0]["lr"] = 1e-5 * min(step + 1, 4)、step 和 log。
reverse_kl:
- 先求出学生和教师各自的对数概率。对学生的对数概率取指数，就得到 p。
- 先 softmax 再取 log 可能得到无穷大，而 log_softmax 仍是有限值。调用它之前先除以温度，并对教师的 logit 调用 detach。
- 设 s 和 t 分别是两者的对数概率，返回 (s.exp() * (s - t)).sum(dim=-1)。
distillation_losses:
- 分三步：先把两个输入处理成一致的形式，再调用 reverse_kl，最后把每个结果放到相应的位置上。
- 第一步用 logits[:, :width].float() 即可。向张量中写入数据时，可以用布尔掩码作索引。
- 创建 table = torch.zeros(actions.shape, device=actions.device)，把 reverse_kl 的结果赋给 table[actions]，再返回 table。
yes_probability:
- 所求的是 p(yes) / (p(yes) + p(no))。把两个概率都写成 exp(logit) / Z，Z 会怎么样？
- 只对这两个 logit 做 softmax 就能得到结果。用 sigmoid 也可以。
- 返回 torch.sigmoid(logits[:, yes] - logits[:, no])。
cohens_kappa:
- 你需要三个比例：两个列表结论一致的比例，以及它们各自回答“是”的比例。
- 两个相互独立的列表，要么同为“是”，要么同为“否”，结论才一致。
- 设两者回答“是”的比例为 a 和 b，则 chance 为 a * b + (1 - a) * (1 - b)。它等于 1 时返回 0，否则按公式计算。
rubric_reward:
- 最好的回复能得多少分？
- 分子是所有已满足标准的权重之和，负权重也要算上。分母与判定无关。
- 用判定为真的各项权重之和，除以大于 0 的各项权重之和。
same_reply:
- 用同样的方式拆开两条回复，再比较各个部分。
- 两个 ToolCall 对象的名称和参数字典都相等，它们就相等。字典中键的顺序无关紧要。
- 对两条回复分别调用 split_calls。判断去掉首尾空白后的文本是否相等、调用列表是否也相等，并返回结果。
continuation:
- 以 len(earlier) 为界，把请求分成三段。每一段必须满足什么条件？
- 先检查长度，确保 request[len(earlier)] 存在，而且后面还有内容。
- 需要同时满足三个条件：request[:n] == earlier；request[n] 是助手消息，且 same_reply 成立；request[n + 1:] 不为空。都满足就返回最后这一段，否则返回 None。
join_calls:
- 维护一个序列列表。对每次调用，判断它是否属于最后一个序列。
- 无论哪种情况，序列的词元编号都会变成 prompt + reply，不同的只是掩码的开头部分。
- 如果提示词以最后一个序列的词元编号开头，就取出该序列的掩码，并把该序列从列表中移除；否则取一个空掩码。用 False 把掩码填充到提示词的长度，再为回复的每个词元编号添加一个 True，最后追加到列表中。
