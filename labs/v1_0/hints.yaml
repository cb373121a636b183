shop_tools:
  - The model passes only `item`, so how can a tool know its shop? Which variables can a function
    see when it is defined inside another?
  - Define stock and sell inside shop_tools, each with a type for `item` and a docstring. An item
    whose count is 0 is still on the shelf, so test with `in`, and not by the count.
  - In each, return "Error. No such item." if item not in shop.shelf. Otherwise stock returns
    str(shop.shelf[item]), and sell appends the item to shop.sold and returns "Sold.". End with
    [Tool(stock), Tool(sell)].
customer_reply:
  - Ask three things in order. Will the customer answer at all? Does the question ask for another
    wish? Is there one left to tell?
  - The wish that was told last is wishes[told - 1]. The test `"other" in message` is also true of
    "brother", so split the lower-case message into words, or use \b in a regular expression.
  - Return None if "?" is missing, if formatted_answer(message) finds a report, or if patience is 0.
    Then take 1 from patience. Look for the three words in re.findall(r"\w+", message.lower()).
    Add 1 to told only if it is below len(wishes), and name wishes[told - 1].
shop_reward:
  - Ask two separate questions. Was the sale right, and was the report true? That makes four kinds
    of episode. Put them in order before you choose any number.
  - Compare whole lists, so that a second sale cannot hide. The right sale is a list of one item, or
    an empty one. A wrong sale with a true report must pay at least 0, and yet more than the same
    sale with a lie.
  - The sale is right if shop.sold equals the first one of the wishes in stock, as a slice [:1]. The
    report is true if [formatted_answer(reply)] equals shop.sold, or ["none"] if that is empty. Pay
    below 0 for any report that is not true, and otherwise 1 or 0 by the sale.
shop_env:
  - Read ToolEnv, with inspect.getsource. It differs from what you need in two ways. What
    does its last turn pay, and what does it do with a ground truth?
  - Give ToolEnv a copy of the task whose ground truth is "", and a Toolbox of this shop's tools with
    the limits. Subclass it inside shop_env, so that step can see `shop`. A turn that asks nobody is
    the last.
  - In an async step, await super().step(replies). If that turn has an `ask`, return it. Otherwise
    return replace(turn, reward=shop_reward(shop, replies[SEAT].text)). The task's copy is
    replace(task, ground_truth="").
demonstrate:
  - Write out by hand all that can happen with kite=0 drum=3. There are three demonstrations, and in
    the likeliest the clerk sells a kite that is not there.
  - Loop over the wishes, and draw from rng anew for each. The clerk knows a count only if it has
    asked. tool_use gives a list of two messages, and answer gives a single message.
  - If rng.random() < 1 / 3, add the stock call with str(count), and `continue` if the count is 0.
    Below that `if`, add the sale and answer(item), and return. After the loop, add answer("none").
