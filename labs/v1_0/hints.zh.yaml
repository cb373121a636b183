shop_tools:
- 模型只传入 `item`，工具怎么知道自己属于哪家商店？定义在另一个函数内部的函数，能访问哪些变量？
- 在 shop_tools 内部定义 stock 和 sell，两者都要有 `item` 的类型标注和文档字符串。数量为 0 的商品仍然列在货架上，所以要用 `in` 判断，不要看数量。
- 两个函数都先判断：如果 item not in shop.shelf，就返回 "Error. No such item."。否则，stock 返回 str(shop.shelf[item])；sell 把商品追加到 shop.sold，并返回 "Sold."。最后返回 [Tool(stock), Tool(sell)]。
customer_reply:
- 依次判断三件事：顾客到底会不会回答？店员是不是在问还想要什么？还有没说过的玩具吗？
- 最近说过的玩具是 wishes[told - 1]。`"other" in message` 这个条件对 "brother" 也成立，所以要把消息转成小写后拆成单词，或者在正则表达式中使用 \b。
- 如果没有 "?"，或者 formatted_answer(message) 找到了汇报，或者 patience 为 0，就返回 None。然后把 patience 减 1。在 re.findall(r"\w+", message.lower()) 中查找那三个单词。只有 told 小于 len(wishes) 时才给它加 1，再说出 wishes[told - 1]。
shop_reward:
- 分别考虑两个问题：销售是否正确？汇报是否属实？这样就有四类回合。先排出高低，再选数值。
- 要比较整个列表，多卖的一次才不会漏掉。正确的销售是只含一件商品的列表，或者空列表。销售错误但汇报属实时，奖励至少为 0，而且要高于同样的销售加上不实的汇报。
- 把顾客想要且有货的玩具列出来，用切片 [:1] 取第一件；shop.sold 与之相等，销售就正确。[formatted_answer(reply)] 等于 shop.sold（它为空时则应等于 ["none"]），汇报就属实。汇报只要不属实，奖励就小于 0；否则按销售是否正确给 1 或 0。
shop_env:
- 用 inspect.getsource 读一读 ToolEnv。它和你需要的环境有两处不同：最后一个轮次给什么奖励？它如何处理标准答案？
- 给 ToolEnv 传入标准答案为 "" 的任务副本，以及用这家商店的工具和 limits 创建的 Toolbox。在 shop_env 内部定义子类，这样 step 才能访问 `shop`。不再请任何座位回复的轮次就是最后一轮。
- 在异步的 step 中执行 await super().step(replies)。如果得到的轮次有 `ask`，就直接返回它；否则返回 replace(turn, reward=shop_reward(shop, replies[SEAT].text))。任务的副本是 replace(task, ground_truth="")。
demonstrate:
- 动手列出 kite=0 drum=3 时可能发生的所有情况。一共有三种示范，在概率最大的那一种里，店员卖出了并不存在的风筝（kite）。
- 遍历顾客想要的玩具，每一件都重新从 rng 取随机数。店员只有查过才知道数量。tool_use 返回含两条消息的列表，answer 返回单条消息。
- 如果 rng.random() < 1 / 3，就加入 stock 调用，结果为 str(count)；若数量为 0，则 `continue`。在这个 `if` 之后，加入销售调用和 answer(item)，然后返回。循环结束后，加入 answer("none")。
