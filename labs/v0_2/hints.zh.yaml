token_log_probs:
- 共有三步：缩放 logit，把它们转换成对数概率，再为每个词元取出对应的一项。
- 概率一旦舍入为 0，对 softmax 取对数就会得到 -inf。log_softmax 把两步合为一步，能保持准确。无论前面有多少个维度，词表总在第 -1 维。
- gather(-1, index) 可以取出所需的元素，但索引的维数必须与 logits 相同。传入 tokens[..., None]，再用 squeeze(-1) 去掉多出的这一维。
top_p_filter:
- 把每一行按概率从大到小排序。概率累加到哪个词元，核就取够了？
- 如果某个词元之前的概率之和小于 top_p，就保留它；这个和等于它的 cumsum 减去它自身的概率。按这条规则，第一个词元会保留，使总和达到 top_p 的那个词元也会保留。
- probs.sort(dim=-1, descending=True) 给出排好序的值及其顺序 order。把核以外的值置为 0，再除以每行之和。最后用 torch.zeros_like(probs).scatter(-1, order, ...) 恢复原来的顺序。
position_ids:
- 真实词元的位置，等于同一行中排在它前面的真实词元的个数。
- 沿着行对掩码求累加和，得到的是到当前为止的真实词元个数，包括当前这个。
- 用 attention.long().cumsum(dim=1) 减去 1。这时左侧的填充会得到 -1，所以要用 clamp 限制下界。
join_turns:
- 在同一个循环中构造两个列表，每次处理一轮。两者的长度必须始终相同。
- 遍历 zip(contexts, replies)。根据词元的来源做标记，绝不能根据词元编号，因为上下文中可能有与回复相同的编号。
- 每一轮向词元编号列表添加 context + reply + [end_of_turn]；向标记列表先添加 len(context) 个 False，再添加 len(reply) + 1 个 True。
sft_labels:
- 词元要同时满足两个条件，才需要学习。这两个条件都与词元编号无关。
- 运算符 & 可以合并两个布尔张量。然后逐个位置在词元编号和 IGNORE 之间选择。
- torch.where(condition, ids, IGNORE) 能完成选择，而且会生成新张量，所以 ids 保持不变。
sft_loss:
- 先把每个位置的 logit 与它们预测的标签对齐，再把需要计入的标签的损失加起来。
- logits[:, :-1] 预测 labels[:, 1:]。torch.nn.functional.cross_entropy 接受形状为 (n, vocabulary) 的 logit 和形状为 (n,) 的标签，并跳过值为 -100 的标签。
- 用 reshape 把两者展平，调用 cross_entropy 时传入 reduction="sum"，因为它默认返回的是当前微批次自己的均值。最后除以 n_tokens。
bradley_terry_loss:
- 起作用的只有分差 chosen - rejected。损失就是对它取 -log σ。
- 在 float32 中，σ(-200) 会舍入为 0，取对数得到 -inf，而真实值约为 -200。找一个能一次完成这两步的函数。
- 对分差调用 torch.nn.functional.logsigmoid，再取相反数，不要取平均。
sequence_scores:
- 先找出每一行最后一个真实词元的位置。只知道真实词元的个数还不够，因为左侧可能有填充。
- 用掩码乘以 torch.arange(tokens)。填充处会变成 0，所以每行的最大值就是要找的位置。
- hidden[torch.arange(rows), last] 从每一行取出一个隐藏状态。经过价值头后形状为 (rows, 1)，再用 squeeze(-1) 只去掉最后一维。
win_rate:
- 给每一对记 1 分、0.5 分或 0 分，再求平均。
- first > second 和 first == second 都是布尔张量，.float() 可以把它们转换成 1 和 0。
- 把表示平局的张量减半，与表示获胜的张量相加，再取均值。.item() 可以把它转换成 Python 浮点数。
calibration_error:
- 先算出每个预测所在箱的编号，再逐个处理各箱。
- (confidence * bins).long() 向下取整，得到箱的编号。置信度恰好为 1 时，算出的编号会大 1，所以要用 clamp 限制上界。
- 令 inside = index == b，如果 inside.any() 为假，就跳过这个箱。该箱所占的比例是 inside.float().mean()，差距是 confidence[inside].mean() 与 correct[inside].float().mean() 之差的绝对值。
read_prompts:
- 模型需要词元编号、注意力掩码和位置编号，三者形状相同。
- 先把词元编号和掩码初始化为 torch.long 类型的全零张量，再把每条提示词转换成张量，写到所在行的最右端。你写的 position_ids 可以把掩码转换成位置编号。
- 在 torch.no_grad() 下调用模型，并传入 use_cache=True。返回 output.logits[:, -1]、output.cache 和掩码。
read_tokens:
- 缓存中保存着之前的所有词元。哪些输入只涵盖新词元，哪个输入涵盖所有词元？
- 只有注意力掩码涵盖所有词元。在它右侧添加一列，把新词元都标为真实词元，dtype 保持不变。
- 词元编号是 tokens[:, None]，位置编号是 position_ids(attention)[:, -1:]。还要传入缓存。返回的三项与 read_prompts 相同。
generate:
- 先调用一次 read_prompts，然后重复两步：为每一行选出一个词元，再调用 read_tokens。
- 已结束的行仍留在批次中。记下哪些行已经结束，并忽略它们的词元。
- 每一步要么用 argmax，要么用 top_p_filter 加 torch.multinomial。把各词元添到对应的未结束回复末尾，并标记写出了结束符的行。如果所有行都已结束，或者词元数已达上限，就停止；否则调用 read_tokens。
chat_row:
- join_turns 需要每条回复的上下文和回复本身，两者都用词元编号表示。
- 对于助手的每条消息，对之前的所有消息套用模板，就得到它前面的全部词元编号。其中只有上一条回复的结束符之后的部分才是新的。
- 记录已经用掉的词元个数，结束符也算在内。每次按这个计数切分模板给出的词元编号，再对回复的文本编码，最后把两个列表传给 join_turns。
pad_rows:
- 创建三个全零张量，宽度与最长的行相同，再填入数据。
- 注意力掩码要根据行的长度来构造，不能根据词元编号，因为 0 也是一个词元。
- 对每一行，给三个张量的 [number, :len(ids)] 赋值。词元编号用 torch.long，掩码用 torch.bool。
sft_update:
- 填充各行，运行模型，再使用你写的 sft_labels 和 sft_loss。
- sft_loss 自己会移位。它还需要知道助手写了多少个词元。
- 算出损失之后，依次调用 optimizer.zero_grad()、loss.backward() 和 optimizer.step()。返回 loss.item()。
train_sft:
- 优化器只创建一次。然后在每一步中抽取对话，把它们转换成行，再调用 sft_update。
- 用 random.sample(chats, 24) 抽取对话。学习率在 optimizer.param_groups[0]["lr"] 中。
- 在每一步中，把学习率设为 lr * (1 - step / steps)，用 chat_row 把每段对话转换成一行，再把 sft_update 的结果传给 log。
