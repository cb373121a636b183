tis_weights:
- 输入是对数，而 w 是概率之比。比值取对数之后会变成什么？
- 先相减，再取指数，因为 exp(-900) 等于 0，而 0 / 0 是 NaN。界限针对的是 w，不是它的对数，而且上下各有一个。
- w 就是 (trainer - sampler).exp()。Tensor.clamp 接受一个下界和一个上界。
icepop_weights:
- w 与 tis_weights 中的相同，区别在于如何处理超出界限的词元。
- 构造一个布尔张量，在 w 同时满足上下界的位置为真。不要拿它去乘，因为无穷大乘以 0 是 NaN。
- 把 low <= w 和 w <= high 各自加上括号，用 & 连接。再用 torch.where 在 w 和 0.0 之间选择。
sequence_log_ratios:
- 每一行最终变成一个数，即均值。求和时该算上哪些词元？计数时呢？
- .mean(dim=1) 除以的是整张表的宽度，连填充也算在内。请分别求和与计数，并且全程使用 torch，以保留梯度。
- 把 log_probs - old_log_probs 乘以掩码，沿第 1 维求和，再除以 mask.sum(dim=1)。
sequence_masked_weights:
- 分两步：先决定每一行是否保留，再给每个词元赋予权重。前面哪个练习已经完成了第一步的大部分工作？
- 对 sequence_log_ratios 取指数，就是每一行的几何平均。判断结果的形状是 (rows,)，要用 [:, None] 才能广播到各个词元。在动作以外的位置，w 可能是无穷大，所以不要用掩码去乘它。
- 令 kept 在这个平均值同时满足上下界时为真。用 torch.where 在 mask & kept[:, None] 成立的位置取 (trainer - sampler).exp()，其余位置取 0.0。
overlong_penalty:
- 取上限为 100、缓冲区为 20，画个草图：先是水平的，然后倾斜，最后又是水平的。两个拐点在哪里？
- 斜线从 limit - buffer 开始，此后每个词元的代价是 1 / buffer。
- 这条直线是 (limit - buffer - n_tokens) / buffer。用 max 和 min 把它限制在 -1.0 到 0.0 之间。
fill_batch:
- 各轮共用一个列表。最早在什么时候就能知道它已经满了？
- 把一组的奖励放进集合，当且仅当这一组有信号时，集合中才不止一个元素，而且空的组也无须特殊处理。最后一轮带来的组可能多于所需。
- 循环 max_rounds 次。把 draw() 返回的组中有信号的加入列表，数量达到 count 就 break。循环结束后，返回前 count 个。
play_until_balanced:
- 为每个任务维护一个回合池。每一轮先找出未完成的回合池，调用一次 play，再把各组分回对应的池中。
- 相等的任务在字典中会共用一个条目，所以要按它们在列表中的位置来处理。用 [[] for _ in tasks] 创建回合池，因为 [[]] * n 只是把同一个列表重复 n 次。判断任务是否完成，要看它的整个回合池。
- 共循环 max_rounds 轮。每一轮先看哪些回合池的成功少于 keep // 2 个，或失败少于 keep // 2 个，列出它们的位置。如果没有，就停止；否则把这些位置与 play([tasks[n] for n in places]) 一起 zip，再用 extend 把各组追加到对应的回合池中。
choose_balanced:
- 把回合池拆成两个列表，各自保持原有顺序。剩下的问题只是从每个列表的开头各取多少个。
- 取 keep 为 4，试试五个成功、一个失败的情形，再反过来试试。成功的回合占一半名额；如果失败的回合填不满其余名额，成功的就多占一些。
- 取前 max(keep // 2, keep - len(failures)) 个成功的回合。数量不够时，切片会自动到头为止。数一数实际取到了几个，再用失败的回合补足 keep 个。
repair_case_a:
- 看看 `truncated` 的曲线。在健康的运行中，模型还没写完就被中止的回复应该占多大比例？
- 读一读最长的几条回复。它们一步步做加法，却在给出答案之前就停了，所以得不到奖励，还不如直接猜。这些回复的词元数全都一样。
- 故障出在设置 rollout.max_new_tokens 上。要写出解题过程，回复的长度大约需要达到当前上限的两倍。请留出一些余量。
repair_case_b:
- 看看 `idle_groups` 的曲线。一组的奖励全部相同时，每个优势是多少？
- 读一读同一组的回复。它们几乎总是一模一样，所以多采几条也没有用。样本之间的差异大小是由什么决定的？
- 故障出在设置 rollout.temperature 上。请选择能让模型的概率保持原样的那个值。如果远高于这个值，回复就会变成胡言乱语。
repair_case_c:
- 把 `reward` 的曲线和 `accuracy` 的曲线放在一起看。答对的这么少，奖励怎么会这么高？
- 读一读得分最高的几个回合，把每个答案与标准答案比一比。奖励由两部分组成，日志中都有记录。是哪一部分在给猜测发奖励？
- strict_integer 会调用 verify_integer。打印 case.source("verify_integer")，看看最后一行。给 with_function 传入一个数值完全相等才判为正确的版本，例如 agentrl_lab.rewards.shaping 中的那个。
repair_case_d:
- 看看 `sampler_gap` 的曲线。这里采样器和训练器的权重相同，那么两者的对数概率应该相差多少？
- 把每条回复与它的问题对照着读。回复的格式没有问题，可里面的数字是哪道题的？比较一下同一步中的第一个回合和最后一个回合。
- 打印 case.source("play_together")，看看它是从哪一端开始分发补全的。给 with_function 传入一个按顺序分发的版本，例如 agentrl_lab.rollout.collector 中的那个。
repair_case_e:
- 看看 `sampler_gap` 的曲线。对话记录读起来很正常，所以故障出在采样之后。采样器从未记录过哪些词元的对数概率？
- 差距只来自调用了计算器的回合。这些回合中哪些词元是模型写的？更新时，又是哪个函数提供这一信息的？
- 打印 case.source("action_masks")，用区间 [(1, 3), (4, 5)] 试一试。词元 3 来自工具。给 with_function 传入一个只在区间之内为真的版本，例如 agentrl_lab.rollout.masks 中的那个。
sample_useful_groups:
- 采样由你写的 sample_groups 完成。这个阶段要决定的是给它多少个任务，以及保留哪些结果。
- 维护三个列表，分别存放保留的行、这些行的奖励，以及全部奖励。一组的最低奖励小于最高奖励，它就是有效组。
- 每一轮先算出还缺几组，为 0 就停止。缺几组就采样几组，然后遍历结果，每次取 SIZE 行，把有效组加入存放保留结果的列表。
split_by_tokens:
- 填充之后，微批次的词元数等于行数乘以其中最长一行的长度。
- 把行号按长度排序。这样，新加入的行总是目前最长的。
- 对每个行号，如果还没有任何列表，或者再加入这么长的一行会超出预算，就新建一个列表。然后把这个行号追加到最后一个列表中。
accumulate_update:
- backward 会把结果累加到已有的梯度上。那么，各个微批次的损失加起来应当等于什么？
- 加起来应当等于整个批次的损失，所以每个微批次都要除以整个批次中模型写出的词元数。只有一个训练轮次时，词元的损失可以写成优势与对数概率之积的相反数。
- 只调用一次 zero_grad。对每一部分，先填充各行，调用 written_log_probs，再乘以 advantages[part, None]，求和后取相反数，除以整个批次中模型写出的词元数，然后对结果调用 backward。最后调用 clip_grad_norm_ 和 step。
train_dapo:
- 把你新写的两个阶段放进 train_grpo，就是这个函数。
- 行的列表可能为空。这种情况下也要记录均值。
- 每一步先调用 sample_useful_groups。如果返回的行不为空，就调用 row_advantages 和 accumulate_update。然后调用 log。
rollout_faults:
- 为五条规则各算出一个布尔值，再列出值为真的规则的名称。
- 检查区间时，记住下一个区间最早可以从哪里开始。起初这个位置是 1。
- 满足 earliest <= start < end <= 词元数，区间就是合法的。然后把 earliest 设为 end。要先判断 isinstance(reward, float)，再调用 math.isfinite(reward)，因为后者遇到 None 会抛出异常。
read_steps:
- 逐行处理。先找出步号和花括号之间的文本，再把这段文本拆成名称和值。
- ast.literal_eval 读不了 nan；日志中有模型写出的文本，所以绝不能对它使用 eval。用 re.search 匹配这一行，用 float 转换每个值。
- '搜索 r"Global step (\d+): \{(.*?)\}"。对第二个分组使用 re.findall 和 r"''([^'']+)'': ([^,]+)"，就能得到各对名称和值。给 steps[number] 赋值，会覆盖较早的那一行。'
warning_signs:
- 为每项指标维护一个计数，记录它已经连续多少次超出界限。
- 遍历 sorted(steps)，在每一步中再遍历它含有的指标。对没有设定界限的指标，可以用 (-math.inf, math.inf)。
- 如果 low <= value <= high，就把计数设为 0，否则加 1。如果计数达到了 patience，或者 math.isfinite(value) 为假，就调用 signs.setdefault(name, step)，它会保留最早的那一步。
