update_mean:
- 由旧的均值和计数，可以求出此前各奖励之和。
- 此前有 count - 1 个奖励。先还原出它们的和，加上新的奖励，再做除法。
- 整理之后，新均值等于旧均值加上 (reward - mean) 的 1/count。
epsilon_greedy:
- 有两处要随机决定：是否探索，以及选哪个动作。
- rng.random() 在 0 到 1 之间均匀取值，rng.integers(n) 从 n 个动作中选一个。
- 遇到相等的值，argmax 总是返回第一个。np.flatnonzero(estimates == estimates.max()) 可以把它们全部列出，再用 rng.choice 从中选一个。
cumulative_regret:
- 一次拉动的遗憾，等于最好的臂的均值减去所拉的臂的均值。
- 用数组作索引，即 means[pulled]，可以一次查出所有拉动对应的均值。
- np.cumsum 可以把每次拉动的遗憾变成累计值。
upper_confidence_bounds:
- 参数里没有 t，但可以由 counts 算出来。
- 从 np.full(len(estimates), np.inf) 开始，只填写试过的臂。
- 令 tried = counts > 0，然后使用 estimates[tried] 和 counts[tried]。如果一个臂都没试过，就提前返回，以免对 0 取对数。
discounted_returns:
- 用 r_t 和 G_{t+1} 表示 G_t。
- 最后一步的回报就是它自己的奖励，所以从后往前算，只需维护一个累计值。
- 对 reversed(rewards) 中的每个奖励，把累计值更新为 reward 加上 gamma 乘以原累计值。把这些值收集起来，最后反转列表。
bellman_backup:
- 对下一状态求和，就是把一行概率与各价值做点积。
- '@ 运算符让 3 维数组沿最后一个轴与向量相乘并求和。剩下的形状是什么？'
- 把 transitions @ values 乘以折扣因子，再加上奖励。奖励不打折扣。
value_iteration:
- bellman_backup 给出形状为 (states, actions) 的 Q。怎样由它得到新的 V？
- 沿轴 1 取最大值。算出变化量之前，先保留旧的 V。
- np.abs(new - old).max() 小于 tolerance 时停止。价值可能上升，也可能下降。
td_target:
- 回报等于这一步的奖励，加上从下一状态起的回报乘以折扣因子。
- next_value 代表从下一状态起的回报。什么时候不存在这样的回报？
- 如果 terminated 为真，目标值就只有奖励。
q_learning_update:
- 先算出目标值，再让表格中的一项按一定比例向它靠近。
- 下一状态的价值取其最好动作的价值，即 q_values[step.next_state].max()。其余的交给 td_target。
- 给 q_values[step.state, step.action] 加上 step_size 乘以（目标值 - 该项的当前值）。
reinforce_loss:
- 优化器会降低损失，而你希望奖励高的动作概率变大。
- 逐元素相乘，再取平均。然后想一想正负号。
- weights.detach() 的数值不变，但不带梯度。
whiten:
- 减去均值，再除以标准差。然后分别用单个值和八个 0.1 试一试。
- 除非传入 correction=0，否则 torch 的 std 会除以 n - 1。
- 只在分母上加一个小常数是不够的，那样会放大舍入误差。先判断 values.max() == values.min()，成立就返回 torch.zeros_like(values)。
actor_critic_loss:
- 这里有两个损失。分别想一想，它们的梯度应该传到哪些张量。
- 先对 targets 调用 detach，之后 targets - values 就是优势。
- reinforce_loss 自己会切断权重的梯度。再加上 value_coef 乘以优势平方的均值。
gae:
- 先一次算出所有的 δ，再按第二个公式从后往前逐行计算。
- 需要两个掩码：一个用来去掉 next_values，另一个用来阻止 A_{t+1} 往回传。
- 对布尔张量，第一个掩码是 ~terminated，第二个是 ~(terminated | truncated)。布尔张量参与乘法时，按 0 或 1 计算。
importance_estimate:
- 你手里的是对数，所以每个概率比都是对差值取指数。
- 估计值需要真实的概率比，有效样本量则只需要它们的相对大小。
- 计算有效样本量时，先把每个对数概率比都减去它们的最大值，再调用 exp。这样最大的概率比就是 1，求和的结果不可能为 0。
categorical_kl:
- 为每个动作算出一项，再用 dim=-1 沿最后一个轴求和。
- 试一试旧概率为 0 的情况。它的对数是负无穷，而 0 乘以负无穷是 NaN。
- 求和之前，用 torch.where(old_probs > 0, terms, 0.0) 把这些项换掉。
line_search:
- 在循环之前调用一次 measure(0.0)，得到必须超过的那个替代目标值。
- 从比例 1 开始。两个条件一旦同时成立就返回，否则把比例减半。
- 要写接受的条件，而不是拒绝的条件，因为与 NaN 比较的结果总是假。循环结束后返回 0.0。
trust_region_step:
- 分三部分：计算梯度，编写 measure 函数，调用 line_search。
- table.log_softmax(dim=-1)[states, actions] 给出每一步的对数概率，table[states].softmax(dim=-1) 给出每一步的分布。由表格计算替代目标要用两次，不妨写成一个小函数。
- 令 trainable = logits.clone().requires_grad_()，对它的替代目标调用 backward()，再令 step = step_size * trainable.grad。measure(fraction) 评估的是 logits + fraction * step。
clipped_policy_loss:
- 你手里的是对数，所以概率比就是对差值取指数。
- 两个乘积都要算：一个用 ratio，一个用 ratio.clamp(1 - clip_low, 1 + clip_high)。
- torch.minimum 逐元素比较。把结果取负，不要取平均。
ppo_update:
- 用智能体当前在 batch.observations 上的输出构造这三项，然后更新一步。
- clipped_policy_loss 需要 batch.actions 的新对数概率、白化后的优势，以及 settings.clip（上下两侧各传一次）。对它的返回值取平均。
- 顺序是 optimizer.zero_grad()、loss.backward()、clip_grad_norm_(agent.parameters(), ...)、optimizer.step()。
play_episode:
- 一个循环就够了：看观测，选动作，走一步。循环何时结束？
- env.reset() 返回 (observation, info)，env.step(action) 返回 (observation, reward, terminated, truncated, info)。观测是 NumPy 数组，动作必须是 int。
- 每一步先把 torch.tensor(observation) 追加到列表，再用 torch.multinomial 从 logit 的 softmax 中采样，调用 step，然后追加动作和奖励。最后用 torch.stack 堆叠观测。
reinforce_update:
- reinforce_loss 需要每一步的对数概率和权重。把两者各做成一个一维张量。
- 对每个回合单独调用 discounted_returns，再把各列表拼接起来。对数概率必须带梯度，所以要在观测上重新运行策略。
- 用 torch.cat 拼接观测和动作，接着对 logit 做 log_softmax，再用 gather 取出每个动作对应的项。对回报做白化。然后依次调用 optimizer.zero_grad()、loss.backward() 和 optimizer.step()。
greedy_return:
- 这就是 play_episode 的循环，区别在于只保留奖励，而且从不采样。
- 对 logit 取 argmax，就是概率最大的动作。
- 每个回合都先 reset，再不断 step，直到终止或截断。把所有奖励加起来，除以回合数。
train_reinforce:
- 实际工作由前两个阶段完成。这个阶段只需创建网络和优化器，再反复调用那两个阶段。
- 优化器只在循环之前创建一次。学习率通过 optimizer.param_groups[0]["lr"] 设置。
- 策略是 nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 2))。每个训练步把学习率设为 lr * (1 - step / steps)，运行 8 个回合，调用 reinforce_update，再调用 log。
collect_steps:
- 这就是 play_episode，只不过要运行多个回合，每一步保存的内容也更多。
- 为每个字段维护一个列表。在 torch.no_grad() 下计算对数概率。先保存 next_observation，再 reset。
- 只要步数还不到 count，或者回合尚未结束，就继续循环。回合结束时 reset。最后，对张量列表用 torch.stack，对数值列表用 torch.tensor，放进字典返回。
add_advantages:
- 计算交给 gae。它需要各个观测的价值，以及各个下一观测的价值。
- gae 处理的形状是 (步数, 环境数)，而你只有一个环境。x[:, None] 添加这个轴，x[:, 0] 去掉它。
- 在 torch.no_grad() 下运行两次评论家。调用 gae，传入奖励、两组价值、两种结束标志、gamma 和 lam。把价值加到优势上，就得到回报。
ppo_epochs:
- 需要两层循环：一层针对训练轮次，一层针对小批量。
- torch.randperm(n).split(size) 给出每个小批量的行号。旧的对数概率在批次里，新的由演员算出。
- 对每个小批量，计算 Categorical(logits=...).log_prob(actions)，用白化后的优势计算 clipped_policy_loss，再计算评论家的 output[:, 0] 的误差。然后依次调用 zero_grad、backward 和 step。
train_ppo:
- 每个训练步依次调用前面的三个阶段。
- 把两个网络的参数放进一个列表，交给同一个 Adam。批次中的回合数，就是终止或截断的步数。
- 每个训练步把学习率设为 0.01 * (1 - step / steps)，调用 collect_steps、add_advantages 和 ppo_epochs，再把奖励之和除以回合数，传给 log。
