formatted_answer:
- 逐条处理规则。先确认起始标记恰好出现一次，然后只看它后面的文本。
- 如果起始标记只出现一次，response.split(opening) 会得到两段。第二段必须依次是 x、三个井号，以及可有可无的空白。re.fullmatch 检查整段文本，而 re.search 允许后面还有别的内容。
- 对第二段使用 re.fullmatch(r"([^#\n]*)###\s*", piece)。去掉捕获组首尾的空白；如果没有匹配，或者去掉空白后什么也不剩，就返回 None。
combine_rewards:
- 一个字典规定了哪些分项要计入，另一个字典中的名称可能更多。应该遍历哪一个？
- 遍历 weights，按名称查找各个分项，因为两者的顺序可能不同。惩罚项不必特殊处理，它的权重本来就是负的。
- 对 weights.items() 中的每一对 name 和 weight，把 weight * parts[name] 加到总和上。
pass_at_k:
- 反面的情况更好数：选出的 k 个样本全是错的，有多少种选法？
- math.comb(a, k) 是从 a 个对象中选 k 个的选法数，k 大于 a 时为 0。错误样本有 n - right 个。
- 用 math.comb(n - right, k) 除以 math.comb(n, k)，再用 1 减去这个商。Python 能准确地计算超大整数的除法，所以不要先把它们转成浮点数。
verify_integer:
- 让 formatted_answer 去找 x，回复中的其他内容一概不看。然后想一想：模型往 x 里写什么，能骗过 int()，或者让它抛出异常？
- int() 会接受 "4_2"、"+42" 以及其他文字中的数字，\d 和 isdigit() 也会接受那些数字。所以转换之前，要自己先检查文本。
- 如果 x 是 None、长度超过 100 个字符，或者不匹配 re.fullmatch(r"-?[0-9]+", x)，就返回 False。这些检查都通过后，再把 int(x) 与标准答案比较。
best_of_n_accuracy:
- 从低到高遍历各个不同的分数。对每个分数问两个问题：在多少种抽法中它是最高分？在这些抽法中，胜出的样本有多大比例是正确的？
- 设有 `below` 个样本的分数更低，`tied` 个样本恰好是这个分数。不含更高分数的抽法有 math.comb(below + tied, n) 种，还要从中减去只含更低分数的抽法。
- 对 sorted(set(scores)) 中的每个分数，计算 math.comb(below + tied, n) - math.comb(below, n)。先除以 math.comb(len(scores), n)，再乘以同分样本中正确的比例，最后加到总和上。
majority_vote:
- 计票之前先去掉 None，否则遇到经常不给答案的模型，当选的就会是 None。
- dict 按键首次出现的顺序保存各个键，而 max 遇到几个相等的元素时会返回第一个。set 则不保留顺序。
- 用 dict 或 collections.Counter 统计不是 None 的答案。结果为空就返回 None，否则返回 max(votes, key=votes.get)。
keep_successes:
- 逐个处理提示词，操作的对象是位置，而不是奖励。一共三步：筛选、排序、截取。
- sorted 会保持相等元素的原有顺序，设置 reverse=True 时也是如此。但如果排好序之后再反转，这个顺序就保不住了。
- 对每个组，列出奖励 >= threshold 的位置，按奖励的相反数排序，再把前 `most` 个追加到结果中。
action_spans:
- 沿着掩码逐项查看，留意取值的变化。由假变真，是一段的开始；由真变假，是一段的结束。
- 记下当前这一段的起点，没有未结束的段时记为 None。一段之后第一个假值的下标，正好就是该段最后一个词元的下一个位置。如果某一段一直延续到列表末尾，靠什么来结束它？
- 遍历 enumerate([*actions, False])，这样每一段都会结束。遇到真值且没有未结束的段时，记下起点。遇到假值且 `start is not None` 时，追加 (start, i)，并清除起点。
step_plan:
- 先写下每个选项的单位。有的数的是提示词，有的数的是样本。
- 一次反向传播中，每块 GPU 各处理一个微批次。所以全部 GPU 一次处理的样本数是 节点数 * 每个节点的 GPU 数 * train.micro_batch_size。如果 a 能被 b 整除，a % b 就是 0。
- samples 是提示词数乘以每个提示词的样本数。updates 是 samples // train.batch_size，再乘以训练轮次。accumulation 是 train.batch_size // 一次处理的样本数。steps 是 data.max_samples // 提示词数，再乘以遍历次数。前两个除法只要有一个除不尽，就抛出异常。
training_bytes:
- 分别计算一个参数的三项开销。每一项要么完整存放，要么分摊到各块 GPU。
- 较低级别分摊的内容，较高级别也都会分摊，所以要用 >= 比较，而不是 ==。无论在哪一级，卸载都只改变优化器的开销。
- 从 12、2 和 2 开始。zero_stage >= 1 时，把优化器的 12 除以 gpus；>= 2 时，把梯度的 2 也除以 gpus；等于 3 时，把权重的 2 也除以 gpus。如果启用了卸载，就把第一项置零。三项相加，再乘以参数个数。
kv_cache_bytes:
- 先只考虑一个词元在某一层的某一个头。要为它保存多少个数？
- 一个键加一个值，共 2 * head_size 个数，每个数占 2 字节。
- 把这 4 * head_size 个字节乘以头数、层数和词元数。
gpu_budget:
- 为文档字符串中的五个部分各设一个变量，然后求两次和，每个阶段一次。
- 调用 training_bytes 和 kv_cache_bytes。可能缺失的开关用 flags.get(name, False) 读取。ZeRO 分摊的是训练器的权重，从不分摊引擎的那份副本。
- 缓存共有 engine * vllm.tensor_parallel_size - 2 * model.parameters 个字节。用 // 把它除以 data.max_len 个词元对应的 kv_cache_bytes，再取 max(0, ...)。
