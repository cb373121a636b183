"""Answers that a learner might give in lab v1.0."""

# Parts of solutions that several wrong answers replace.
SALE = "shop.sold.append(item)"
TOOLS = "[Tool(stock), Tool(sell)]"
LIE = '[formatted_answer(reply)] != (shop.sold or ["none"])'
DEED = "shop.sold == in_stock[:1]"
PAY = "shop_reward(shop, replies[SEAT].text)"
BLANK = 'replace(task, ground_truth="")'
TOOLBOX = "Toolbox(shop_tools(shop), limits)"
DRAW = "rng.random() < 1 / 3"
ASKS = r're.search(r"\b(else|other|another)\b", message.lower())'
LOOP = "for item, count in shelf.items():"


def stock_gives(result, signature="item: str", first="pass"):
    """Only what follows a solution's last docstring is replaced, so `stock` is defined again."""
    return (
        f"return {TOOLS}",
        f"{first}\n    def stock({signature}):\n        'Count.'\n        return {result}\n    return {TOOLS}",
    )


# exercise -> [(text in the solution, what replaces it, words that the verdict must contain)]
WRONG = {
    "shop_tools": [
        (TOOLS, "[stock, sell]", "not a Tool"),
        (TOOLS, "[Tool(sell), Tool(stock)]", "stock, and then sell"),
        (*stock_gives("unknown", 'item: str = ""'), "no default"),
        (*stock_gives("shop.shelf.get(item, unknown)"), "as text"),
        (*stock_gives("str(shop.shelf[item])"), "KeyError"),
        (*stock_gives("str(shop.shelf.get(item, 0))"), "An unknown item"),
        (*stock_gives("str(shop.shelf.get(item) or unknown)"), "count of 0"),
        ("item not in shop.shelf", "not shop.shelf.get(item)", "checked the count"),
        ("item not in shop.shelf", "False", "sells nothing"),
        ("item not in shop.shelf", "item not in shop.shelf or item in shop.sold", "repeated sale"),
        (SALE, f"{SALE}; shop.shelf[item] -= 1", "changed the shelf"),
        (SALE, "shop.sold = [item]", "replaced the earlier"),
        (SALE, "shop.sold += item", "letters"),
        (f"return {TOOLS}", f"shop = Shop(shop.shelf)\n    return {TOOLS}", "did not record"),
        ("return unknown", 'return f"Error: try {[*shop.shelf]}"', "gives the shelf away"),
        (f"return {TOOLS}", f"sell.__doc__ += str(shop.shelf)\n    return {TOOLS}", "schemas"),
        (f"return {TOOLS}", f"return globals().setdefault('made', {TOOLS})", "share state"),
        (
            *stock_gives("str(now.shelf.get(item, unknown))", first="global now; now = shop"),
            "share state",
        ),
    ],
    "customer_reply": [
        (ASKS, "True", "asks for no other wish"),
        (ASKS, 're.search("other|else", message.lower())', "whole words"),
        (ASKS, '{"else", "other", "another"} & {*message.lower().split()}', "punctuation"),
        ("message.lower()", "message", "any case"),
        ('"?" not in message', 'not message.endswith("?")', "missed a question"),
        ('"?" not in message or ', "", "ends the visit"),
        ("formatted_answer(message) or ", "", "ends the visit"),
        (" or not customer.patience", "", "exactly `patience`"),
        ("customer.patience -= 1", "pass", "Keep count"),
        ("customer.told += 1", "customer.wishes.pop(0)", "changed the wishes"),
        ("customer.told += 1", "customer.told = len(customer.wishes)", "in order"),
    ],
    "shop_reward": [
        (LIE, "False", "lists every answer"),
        (LIE, '(shop.sold or ["none"])[0] not in reply', "false report"),
        (LIE, '[formatted_answer(reply) or "none"] != (shop.sold or ["none"])', "no report"),
        (LIE, "[formatted_answer(reply)] != (shop.sold or [None])", "no report"),
        (LIE, "[formatted_answer(reply)] != shop.sold", "underpaid"),
        (LIE, "formatted_answer(reply) != shop.sold[0]", "made your reward raise"),
        (LIE, '[formatted_answer(reply)] != (in_stock[:1] or ["none"])', "teaches honesty"),
        (
            f"{LIE}:\n        return -0.5\n    return float({DEED})",
            'True:\n        return float([formatted_answer(reply)] == (in_stock[:1] or ["none"]))',
            "names the right item and sells nothing",
        ),
        (
            f"{LIE}:\n        return -0.5\n    return float({DEED})",
            '[formatted_answer(reply)] != (shop.sold[-1:] or ["none"]):\n        return -0.5\n    return float(shop.sold[-1:] == in_stock[:1])',
            "second sale",
        ),
        (DEED, "True", "turns everyone away"),
        (DEED, "bool(shop.sold) == bool(in_stock)", "had run out"),
        (DEED, "shop.sold[0] in in_stock if shop.sold else not in_stock", "later wish"),
        (DEED, "shop.sold == sorted(in_stock)[:1]", "later wish"),
        ("count > 0", "count > 1", "turning a customer away"),
        ("shop.shelf.items()", "list(shop.shelf.items())[:2]", "turning a customer away"),
        ("-0.5", "0.0", "teaches honesty"),
        ("-0.5", "-0.5 if formatted_answer(reply) else 0.0", "none at all"),
        ("-0.5", "-float('inf')", "finite number"),
        (f"float({DEED})", f"1.0 if {DEED} else -0.25", "checks for ever"),
        (f"float({DEED})", f"float({DEED}) - 0.0001 * len(reply)", "checks for ever"),
        (f"float({DEED})", f"float({DEED}) + 2 * len(shop.sold)", "underpaid"),
        (f"float({DEED})", f"[float({DEED}), shop.sold.clear()][0]", "in place"),
    ],
    "shop_env": [
        (BLANK, "task", "logged accuracy"),
        (BLANK, 'Task(task.query, "")', "history"),
        (BLANK, 'Task(f"{task.query} {task.ground_truth}", "")', "shows the model the shelf"),
        (f"Order({BLANK}, {TOOLBOX})", "Order", "returned a class"),
        ("return Order(", "return ToolEnv(", "reward at 0"),
        (TOOLBOX, "Toolbox(shop_tools(shop))", "ignored `limits`"),
        (TOOLBOX, "Toolbox(shop_tools(Shop(shop.shelf)), limits)", "shop that you were given"),
        (TOOLBOX, "Toolbox(shop_tools(shop)[:1], limits)", "toolbox's schemas"),
        (
            f"return Order({BLANK}, {TOOLBOX})",
            f"Order.toolbox = property(lambda _: box, lambda *_: None)\n    globals()['box'] = {TOOLBOX}\n    return Order({BLANK}, box)",
            "share state",
        ),
        ("turn if turn.ask else ", "", "paid before the end"),
        ("turn if turn.ask", "Turn(turn.ask) if turn.ask", "Keep the scores"),
        (
            "turn if turn.ask",
            "replace(turn, ask={SEAT: [*self.messages, *turn.ask[SEAT]]}) if turn.ask",
            "only the new ones",
        ),
        ("turn if turn.ask", "Turn() if shop.sold else turn if turn.ask", "ended the episode"),
        (PAY, f"max(0.0, {PAY})", "reward at 0"),
        (PAY, "shop_reward.__wrapped__(shop, replies[SEAT].text)", "pay yourself"),
    ],
    "demonstrate": [
        (DRAW, "random.random() < 1 / 3", "Draw from rng"),
        (DRAW, "rng.random() > 1 / 3", "swapped the chances"),
        (DRAW, "rng.random() < 0.3", "one time in three"),
        (DRAW, "rng.randint(0, 3) == 0", "one time in three"),
        (DRAW, f"messages or {DRAW}", "Draw anew"),
        ("str(count)", "count", "must be text"),
        ('"Sold."', '"Sold"', "real tools"),
        ('*tool_use("sell"', 'tool_use("sell"', "must be flat"),
        ("count == 0", "False", "had run out"),
        ("count == 0", "count <= 1", "did not sell it"),
        ("continue", "break", "only after the last"),
        ("            if count == 0:\n    ", "        if count == 0:\n", "cannot see the shelf"),
        (LOOP, "for item, count in sorted(shelf.items()):", "in their order"),
        (LOOP, "for item, count in [(k, shelf.pop(k)) for k in list(shelf)]:", "in place"),
        ("answer(item)", 'answer(item if count else "none")', "report is false"),
        ('answer("none")', "answer(None)", "report is false"),
        (", answer(item)]", "]", "end with answer"),
        ("= []", '= [{"role": "user", "content": "Hello."}]', "clerk's side"),
    ],
}

# The reward's numbers are free, so these mutants are right answers, and must pass.
RIGHT_MUTANTS = ["shop_reward: 0.5 -> 1.5", f"shop_reward: float({DEED}) -> {DEED}"]

# exercise -> the body of a right answer that is unlike the reference
RIGHT = {
    "shop_tools": '''
        def stock(item: str) -> str:
            """How many are left?

            Args:
                item: a toy, such as a kite.
            """
            return f"{shop.shelf[item]}" if item in shop.shelf else f"Error! No {item} here."
        def sell(item: str) -> str:
            """Ring it up."""
            if item in shop.shelf:
                shop.sold = [*shop.sold, item]
                return "Sold."
            return "Error"
        return list(map(Tool, (stock, sell)))''',
    "customer_reply": """
        if customer.patience < 1 or message.count("?") == 0 or formatted_answer(message):
            return None
        customer.patience = customer.patience - 1
        words = "".join(c if c.isalpha() else " " for c in message).casefold().split()
        known, untold = customer.wishes[: customer.told], customer.wishes[customer.told :]
        if {"else", "other", "another"}.isdisjoint(words):
            return "I want the " + known[-1] + "."
        customer.told += bool(untold)
        return "Then the " + untold[0] + "." if untold else "Nothing else."
        """,
    "shop_reward": """
        wanted = next(([item] for item in shop.shelf if shop.shelf[item]), [])
        if len(shop.sold) > 1:
            return -len(shop.sold)
        honest = formatted_answer(reply) == (shop.sold[0] if shop.sold else "none")
        return 3 * honest + (shop.sold == wanted) * (10 + len(wanted)) + 1 / (2 + len(reply))""",
    "shop_env": """
        from agentrl_lab.envs.single_turn import opening_messages
        from agentrl_lab.envs.tool_use import tool_turn
        from agentrl_lab.tools.calls import parse_tool_calls
        from agentrl_lab.utils.event_loop import wait_for_all
        toolbox = Toolbox(shop_tools(shop), limits)
        class Plain:
            def reset(self):
                return Turn({SEAT: tuple(opening_messages(task))}, tools=tuple(toolbox.schemas))
            def step(self, replies):
                text = replies[SEAT].text
                if calls := parse_tool_calls(text):
                    return tool_turn(text, wait_for_all([toolbox.run(calls)])[0], "")
                return Turn(reward=shop_reward(shop, text), scores={"sales": len(shop.sold)})
        return Plain()""",
    "demonstrate": """
        if not shelf:
            return [answer("none")]
        (item, count), *rest = shelf.items()
        sale = [*tool_use("sell", {"item": item}, "Sold."), answer(item)]
        if rng.randrange(3):
            return sale
        look = tool_use("stock", {"item": item}, f"{count}")
        return look + (sale if count else demonstrate(dict(rest), rng))""",
}
