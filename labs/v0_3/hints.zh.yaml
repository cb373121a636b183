kl_estimate:
- 三种估计都是 d 的函数。d 为 0 时，它们各等于多少？
- 这时三者都是 0，所以只要对 d 应用一次掩码，就对三者都适用。对 k3 来说，算出结果再用掩码就晚了，那时 exp 可能已经溢出。
- 先写 d = torch.where(mask, log_probs - reference_log_probs, 0.0)，再根据估计量的名称选择公式。
token_rewards:
- 分两部分来构造：每个动作都要扣的惩罚，以及每一行只发一次的奖励。
- 最后一个动作并不在 mask.sum() - 1 处，因为它前面可能有提示词或工具输出。你要找的是掩码为真的最大位置。
- 令 positions = torch.arange(mask.shape[1])，这个位置就是 (mask * positions).argmax(dim=1)。先算出 -kl_coef * kl * mask，再在这个位置加上奖励。
token_gae:
- 就像 gae 沿时间倒推那样，从后往前遍历各列，所有行同时处理。
- 在循环中维护两个形状为 (rows,) 的张量，分别是下一个动作的价值和优势，初始值都是 0。遇到不是动作的词元时，它们该怎么办？
- 它们应当原样保留。用 torch.where(mask[:, t], new, carried) 分别更新这两个张量，并且只在掩码为真的位置保存优势。
whiten_tokens:
- 具体的计算可以交给 whiten，关键是只把动作位置上的值传给它。
- values[mask] 是由批次中所有动作的值组成的一维张量。乘以掩码是不行的，因为那些零也会计入均值。
- 先创建 torch.zeros_like(values)，再把白化后的值赋给它的 [mask]。
clipped_value_loss:
- 预测有两个：价值本身，以及它裁剪后的副本。两者各有一个平方误差。
- 裁剪后的副本介于 old_values - clip 和 old_values + clip 之间。clamp 的上下界可以是张量。
- 对两个平方误差取 torch.maximum，再除以二。不要取平均。
adapt_kl_coef:
- error 是相对误差，即 KL 散度与目标之差占目标的比例。
- 这些都是普通的浮点数，用 Python 的 min 和 max 就能完成裁剪。
- min(max(x, -0.2), 0.2) 可以裁剪 x。要先裁剪 error，然后才乘以 rate。
implicit_rewards:
- 回复的概率是各词元概率的乘积。它的对数是什么？
- 逐个词元相减，求和时只计入回复的词元。
- 把差乘以掩码，沿 dim=1 求和，再乘以 beta。
dpo_loss:
- ε = 0 时，这就是奖励模型的损失，只是换了一种分数。
- bradley_terry_loss(chosen, rejected) 是标签正确时的损失。标签错误时，损失又是什么？
- 标签错误时，把两个参数对调即可。前一个损失乘以 1 - ε，后一个乘以 ε，再相加。
ipo_loss:
- 隐式奖励是对数概率比的 β 倍，而公式要的是对数概率比。
- 所以，h 等于两个奖励之差除以 beta。
- 用 h 减去 1 / (2 * beta)，注意括号不能少，再把结果平方。
centred_advantages:
- 一个组就是一行。先减去这一行的均值，再用八个都是 0.1 的奖励试一试。
- mean(dim=1, keepdim=True) 的结果与各行对齐。要判断奖励是否全部相等，应当比较奖励本身，而不是它们与均值的距离。
- 如果一行的 amax 大于 amin（两者都取 dim=1 和 keepdim=True），这一行的奖励就不全相等。把减去均值后的奖励乘以这个判断结果。
leave_one_out_advantages:
- 每个样本都有自己的基线，但不用循环也能求出来。
- 其他样本之和，等于整行之和减去该样本自身。其他样本一共有几个？
- 令 n = rewards.shape[1]，基线就是 (rewards.sum(dim=1, keepdim=True) - rewards) / (n - 1)。
group_norm_advantages:
- 分式的分子你已经写过了。
- 1e-9 能避免 0 / 0，但也会放大分子中的舍入误差。奖励全部相同时，centred_advantages 不会留下任何舍入误差。
- 用 centred_advantages(rewards) 除以 rewards.std(dim=1, keepdim=True) + 1e-9。torch 的 std 本来就除以 n - 1。
loss_weights:
- 对 n 个数求平均，就是给每个数乘上权重 1/n 再求和。两种归约方式的 n 各是多少？
- 对于 token_mean，批次中的所有动作平分总权重 1。对于 sequence_mean，先由各行平分总权重 1，再由每行的动作平分该行的那一份。
- 第一种是 mask / mask.sum()。第二种是把 mask 除以 mask.sum(dim=1, keepdim=True)，再除以行数。
grpo_loss:
- 具体的计算都由前面四个练习的函数完成，练习文件已经导入了它们。先写下每个函数输入和输出的形状。
- 优势的形状是 (prompts, samples)，而词元需要的是 (rows, tokens)。把优势展平，再增加一个轴。在掩码为假处，把新旧对数概率都换成 0。
- 对 log_probs 和 old_log_probs.detach() 使用 torch.where(mask, x, 0.0)。用 kl_estimate 算出 k3（参考模型的对数概率要先 detach），乘以 kl_coef，再加到 clipped_policy_loss 上。最后乘以 loss_weights(mask, "sequence_mean") 并求和。
grpo_diagnostics:
- 三个指标都是均值。第一个对各组求平均，另外两个对模型写出的词元求平均。
- 优势全为 0 的组就是零优势组。至于裁剪，可以为优势的正负两种情况各建一张 bool 表，再用运算符 | 合并。
- 令 A = advantages.flatten()[:, None]，其中一张表就是 (A > 0) & (ratios > 1 + clip)。表中为真的比例是 table[mask].float().mean().item()。
token_entropy:
- 先把 logits 除以温度，再做其他计算。词表对应最后一个轴。
- 如果概率被舍入为 0，它的对数就是 -inf，再乘以 0 会得到 NaN。能不能不经过 p，直接得到 log p？
- log_softmax(dim=-1) 给出有限的 log p，对它取 exp 就是 p。把两者相乘，沿 dim=-1 求和，再取负。
pair_rows:
- 每个偏好对产生两段对话，每段有两条消息。
- 消息是含有 role 和 content 的字典。chat_row 把一段对话转换成一行。
- 对每个偏好对，用户的消息只需构造一次。把含被选回复的 chat_row 追加到一个列表，把含被拒回复的追加到另一个列表。
written_log_probs:
- 位置 t 上词元的概率，由哪个位置的 logit 给出？
- 是位置 t - 1。所以要把 logits[:, :-1] 与 ids[:, 1:] 配对，得到的结果缺少第一列。
- 对这两个张量调用 token_log_probs，温度取 1，用 torch.cat 在前面补一列零，再乘以 written。
dpo_update:
- 两个模型的 written_log_probs 都要用到，但只有一个需要梯度。
- 把 chosen + rejected 作为一个批次来填充。这样，implicit_rewards 的前一半就对应被选回复。
- 用前后两半计算 dpo_loss 并求平均，label_smoothing 取 0。把被选回复的对数概率求和、取负，除以其中助手写出的词元数，再加到损失上。然后依次调用 zero_grad、backward 和 step。
train_dpo:
- 这就是 train_sft，只是换了数据，又多了一个模型。
- 写 reference = model 得到的是同一个对象，参考模型也会跟着训练。请用 copy.deepcopy，而且只复制一次。
- 给 Adam 传入一个含两个字典的列表，每个字典都有 "params" 和 "lr"。LinearLR(optimizer, 1.0, 0.0, steps) 会让两个学习率一起下降。每一步对 24 个随机的偏好对调用 pair_rows，把 dpo_update 的结果传给 log，再调用学习率调度器的 step。
sample_groups:
- 构造一个列表，让每个提示词连续出现 size 次，然后调用一次 generate。
- 提示词是 tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]，结束符是 tokenizer.eos_token_id。
- 一行就是 prompt + reply，提示词的每个词元标 False，回复的每个词元标 True。用 skip_special_tokens=True 解码回复，再把得到的文本和该任务的标准答案传给 reward。
row_advantages:
- 具体的计算由 group_norm_advantages 完成。它的输入是什么形状？
- 它的输入形状是 (groups, size)，每行一个组。
- 创建一个张量，用 view 变成 (-1, size)，调用 group_norm_advantages，再把结果展平。
grpo_update:
- 每一轮包括：前向传播，计算每个词元的损失，对模型写出的词元求平均，更新一步。
- 把 logits[:, :-1] 与 ids[:, 1:] 和 written[:, 1:] 配对。对第一轮的对数概率调用 detach，就得到旧对数概率。
- 用 advantages[:, None].expand_as(log_probs) 把优势扩展到各个词元，调用 clipped_policy_loss，两侧的裁剪范围都取 0.2，再求 losses[mask].mean()。然后依次调用 zero_grad、backward 和 step。
train_grpo:
- 每一步依次调用前三个阶段。
- 优化器在循环开始前创建，只创建一次。用 random.sample(tasks, 8) 选取任务。
- 每一步调用 sample_groups、row_advantages 和 grpo_update，并记录平均奖励。
