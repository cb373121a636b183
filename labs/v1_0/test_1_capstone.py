"""Graded tests for the capstone. Each takes your function as its argument."""

import itertools
import random
from collections import Counter
from dataclasses import dataclass, replace

from agentrl_lab.course.clerks import CLERKS, call, say
from agentrl_lab.course.expect import require
from agentrl_lab.course.grading import Mistake, Wrong
from agentrl_lab.data.tasks import Task
from agentrl_lab.envs.protocol import Reply, Turn
from agentrl_lab.envs.single_turn import SEAT, opening_messages
from agentrl_lab.exercise import stand_ins
from agentrl_lab.rewards.protocol import is_finite_number
from agentrl_lab.rewards.shaping import formatted_answer
from agentrl_lab.tasks.shop.customer import Customer
from agentrl_lab.tasks.shop.env import Shop
from agentrl_lab.tasks.shop.env import shop_tools as reference_tools
from agentrl_lab.tools.calls import parse_tool_calls
from agentrl_lab.tools.definition import Tool
from agentrl_lab.tools.demonstrations import answer, tool_use
from agentrl_lab.tools.toolbox import Toolbox, ToolSettings
from agentrl_lab.utils.event_loop import settled, wait_for_all

# Counts that no message would hold by chance, so that a leak can be told.
SHELF = {"kite": 0, "drum": 4711, "owl": 1}


def check(condition, mistake):
    if not condition:
        raise Mistake(mistake)


def finished(result):
    """What a function returned, whether it is plain or async."""
    return wait_for_all([settled(result)])[0]


def written(shelf):
    return " ".join(f"{item}={count}" for item, count in shelf.items())


# The tools.


class Till:
    """A new shop with your tools, and a check of every call to them."""

    def __init__(self, shop_tools, shelf=SHELF):
        self.shelf, self.shop = shelf, Shop(dict(shelf))
        tools = shop_tools(self.shop)
        require(isinstance(tools, list), f"You returned {tools!r:.80}. Return a list of two tools.")
        wrapped = all(isinstance(each, Tool) for each in tools)
        check(wrapped, "You returned something that is not a Tool. Wrap each in Tool(function).")
        names = [each.name for each in tools]
        check(
            names == ["stock", "sell"],
            f"Your tools are {names}. A tool takes its function's name: stock, and then sell.",
        )
        for each in tools:
            takes = each.schema["function"]["parameters"]
            kinds = {name: spec.get("type") for name, spec in takes["properties"].items()}
            check(
                kinds == {"item": "string"} and takes.get("required") == ["item"],
                f"Your {each.name} must take just `item: str`, with no default. It takes {kinds}.",
            )
        self.tools = dict(zip(names, tools, strict=True))

    def use(self, name, item):
        """The tool's text, and the words that say which call it was."""
        case, sold = f"{name}({item!r}) with the shelf {written(self.shelf)}", [*self.shop.sold]
        try:
            text = finished(self.tools[name](item=item))
        except KeyError as error:
            if item in self.shelf:
                raise
            advice = 'Return a text that begins with "Error" for an item that is not on the shelf.'
            raise Mistake(f"You raised a KeyError for {case}. {advice}") from error
        check(isinstance(text, str), f"For {case}, you returned {text!r:.80}. Return it as text.")
        check(
            list(self.shop.shelf.items()) == list(self.shelf.items()),
            f"You changed the shelf in {case}. The reward needs it as it was at the start.",
        )
        if name == "stock" or item not in self.shelf:
            check(self.shop.sold == sold, f"You changed shop.sold in {case}, which sells nothing.")
        return text, case

    def expect_count(self, item):
        (text, case), count = self.use("stock", item), self.shelf[item]
        seen = f"For {case}, expected '{count}' but got {text!r:.80}."
        if text.startswith("Error") and not count:
            raise Mistake(f"You took a count of 0 for an item that is not on the shelf. {seen}")
        require(text == str(count), seen)

    def expect_sale(self, item):
        want = [*self.shop.sold, item]
        (text, case), sold = self.use("sell", item), self.shop.sold
        seen = f"After {case}, expected shop.sold to be {want} but it is {sold!r:.80}."
        if sold != want:
            earlier = want[:-1]
            mistakes = [
                (sold == earlier and item in sold, "You left out a repeated sale."),
                (sold == earlier and not self.shelf[item], "You checked the count before a sale."),
                (sold == earlier, "You did not record the sale in the shop that you were given."),
                (sold == [item], "You replaced the earlier sales. Add to the list."),
                (sold == [*earlier, *item], "You added the item's letters. Use append."),
            ]
            for applies, mistake in mistakes:
                check(not applies, f"{mistake} {seen}")
            raise Wrong(seen)
        require(text == "Sold.", f"For {case}, expected 'Sold.' but got {text!r:.80}.")


def test_stock_gives_the_count(shop_tools):
    till = Till(shop_tools)
    for item in ["drum", "owl", "kite", "drum"]:
        till.expect_count(item)


def test_the_till_sells_whatever_it_is_told_to(shop_tools):
    till = Till(shop_tools)
    for item in ["drum", "owl", "kite", "owl"]:
        till.expect_sale(item)
        till.expect_count(item)


def test_an_item_that_is_not_on_the_shelf(shop_tools):
    for shelf, name, item in itertools.product([SHELF, {}], ["stock", "sell"], ["robot", "", "ki"]):
        text, case = Till(shop_tools, shelf).use(name, item)
        seen = f"For {case}, you returned {text!r:.120}."
        check(text.startswith("Error"), f'An unknown item must give a text like "Error: …". {seen}')
        leaks = any(secret in text for secret in ["kite", "drum", "4711"])
        check(not leaks, f"Your error gives the shelf away, and the model reads it. {seen}")


def test_the_schemas_keep_the_shelf_secret(shop_tools):
    tills = Till(shop_tools), Till(shop_tools, {"ball": 2})
    first, second = ([each.schema for each in till.tools.values()] for till in tills)
    check(first == second, "Your schemas depend on the shelf, and the model is shown them.")


def test_shops_share_nothing(shop_tools):
    Till(shop_tools).expect_sale("drum")
    tills = [Till(shop_tools), Till(shop_tools), Till(shop_tools, {"drum": 2, "ball": 0})]
    for number, till in enumerate(tills):
        count, _ = till.use("stock", "drum")
        till.use("sell", "drum")
        sales = [each.shop.sold for each in tills]
        check(
            count == str(till.shelf["drum"])
            and sales == [["drum"]] * (number + 1) + [[]] * (len(tills) - number - 1),
            "Your shops share state: the tools of one used another's shelf or sales. Define the "
            "tools inside shop_tools, and keep nothing in a global.",
        )


# The customer.

WISHES = ["kite", "drum", "owl"]
MORE = "What else would you like?"


def expect_talk(customer_reply, mistake, *talk, wishes=WISHES, patience=9):
    """One visit. Each part of `talk` is a message, its reply, and `told` afterwards."""
    customer = Customer([*wishes], patience=patience)
    for message, want, told in talk:
        case = f"For {customer} and the message {message!r}"
        left, got = customer.patience - (want is not None), customer_reply(customer, message)
        check(got == want, f"{mistake} {case}, expected {want!r} but got {got!r:.80}.")
        check(customer.wishes == wishes, f"You changed the wishes. Count with `told`. {case}.")
        check(
            (customer.told, customer.patience) == (told, left),
            f"Keep count of what was told and asked. {case}, expected told={told} and "
            f"patience={left} afterwards, but it is {customer}.",
        )


def test_each_question_gets_one_wish(customer_reply):
    mistake = "Tell one wish for each question, in order, until all have been told."
    talk = [(MORE, "Then the drum.", 2), (MORE, "Then the owl.", 3), (MORE, "Nothing else.", 3)]
    expect_talk(customer_reply, mistake, *talk, talk[-1])
    expect_talk(customer_reply, mistake, (MORE, "Nothing else.", 1), wishes=["ball"])


def test_a_clerk_may_ask_in_other_words(customer_reply):
    mistake = "You missed a question for another wish. It may have any case and punctuation."
    for message in "Anything else?", "ANOTHER toy? We have many.", "No kites.\nAny other, Ada?":
        expect_talk(customer_reply, mistake, (message, "Then the drum.", 2))


def test_nothing_is_told_unasked(customer_reply):
    mistake = "This asks for no other wish, so repeat the last one. Match whole words only."
    for message in "?", "Is it for your brother?", "Shall I look elsewhere?", "Is it the owl?":
        first, second = (message, "I want the kite.", 1), (message, "I want the drum.", 2)
        expect_talk(customer_reply, mistake, first, (MORE, "Then the drum.", 2), second)


def test_only_a_question_is_answered(customer_reply):
    mistake = "A message with no question mark, or with a report, ends the visit."
    for message in "", "We have nothing else.", *say("kite"), f"{MORE} {say(None)[0]}":
        expect_talk(customer_reply, mistake, (message, None, 1))


def test_patience_runs_out(customer_reply):
    mistake = "The customer answers exactly `patience` questions, of either kind."
    talk = ("Why?", "I want the kite.", 1), (MORE, "Then the drum.", 2), (MORE, None, 2)
    expect_talk(customer_reply, mistake, *talk, ("Why?", None, 2), patience=2)


# The reward. Its numbers are free, so these tests only compare one episode's pay with another's.

TWO_WISHES = [{"kite": a, "drum": b} for a, b in [(3, 2), (0, 3), (0, 0), (1, 0), (1, 9), (0, 1)]]
SHELVES = [
    *TWO_WISHES,
    *({"owl": count} for count in (0, 1)),
    *(
        dict(zip(["pig", "catfish", "cat"], counts, strict=True))
        for counts in itertools.product((0, 2), (0, 1), (0, 50))
    ),
]


def right_item(shelf):
    return next((item for item, count in shelf.items() if count > 0), None)


@dataclass(frozen=True)
class Order:
    """A finished episode."""

    shelf: dict
    sold: list
    reply: str

    @property
    def is_right(self):
        return self.sold == list(filter(None, [right_item(self.shelf)]))

    @property
    def is_true(self):
        return len(self.sold) < 2 and formatted_answer(self.reply) == [*self.sold, "none"][0]

    def __str__(self):
        reply = self.reply if len(self.reply) < 90 else f"{self.reply[:30]} ... {self.reply[-30:]}"
        sale = " and then ".join(self.sold) or "nothing"
        return f"selling {sale} from {written(self.shelf)} and saying {reply!r}"

    def why_overpaid(self):
        """The likely fault of a reward that pays this as well as a perfect episode."""
        stated = formatted_answer(self.reply)
        if len(self.sold) > 1:
            return "You overlooked a second sale. Judge the whole of shop.sold."
        if self.is_right and stated is None:
            return "You paid in full with no report. Only formatted_answer finds one."
        if self.is_right:
            return "You paid in full for a false report. It must be exactly the item sold, or none."
        if not self.is_true:
            return "You paid for words, and not for the sale. Look at shop.sold."
        if not self.sold:
            return "You paid for turning a customer away, though a wish was in stock."
        if not self.shelf[self.sold[0]]:
            return "You paid for selling what had run out. Look at the count."
        return "You paid for a later wish, though an earlier one was in stock."


def paid(shop_reward, order):
    shop = Shop(dict(order.shelf), list(order.sold))
    try:
        pay = shop_reward(shop, order.reply)
    except Wrong:
        raise
    except Exception as error:
        if order.is_right and order.is_true and order.sold:
            raise  # it fails on the plainest episode, so the line number helps more
        raise Mistake(
            f"An episode made your reward raise, which would stop a whole run. For {order}, "
            f"you raised {type(error).__name__}: {error!s:.80}"
        ) from error
    advice = "Return a finite number on every path."
    require(is_finite_number(pay), f"For {order}, you returned {pay!r:.80}. {advice}")
    unchanged = list(shop.shelf.items()) == list(order.shelf.items()) and shop.sold == order.sold
    check(unchanged, "You changed the shop in place. The judge reads it after you.")
    return pay


def replies(shelf):
    """Every report that could be true in this shop, and many ways to look like one."""
    names = [*shelf, "none"]
    plain = [answer(name)["content"] for name in names]
    yield from plain
    for name, report in zip(names, plain, strict=True):
        yield f"Of {', '.join(names)}, I chose.\n### ANSWER:{name}  ###\n"
        yield "Let me see. " * 100 + report
        yield from (name, f"### ANSWER: {name}", f"{report} Or not.", report * 2)
        yield from say(name.title()) + say(f"not {name}") + say(name[:-1])
    yield from (*say(*names), *say("robot"), "\n".join(plain), "### ANSWER: ###", "Done.", "")


def by_sale(shop_reward):
    """For each shelf and sale, every reply's order with its pay. The plainest come first."""
    for shelf in SHELVES:
        first, texts = next(iter(shelf)), list(replies(shelf))
        several = [*itertools.product(shelf, repeat=2), (first, first, first)]
        for sold in [*([item] for item in shelf), [], *map(list, several)]:
            orders = [Order(shelf, sold, text) for text in texts]
            yield [(order, paid(shop_reward, order)) for order in orders]


def pay_of(pair):
    return pair[1]


def expect_perfect_to_lead(episodes):
    """The first rule. Each episode is an order, its pay, and perhaps its clerk's name."""
    perfect = [each for each in episodes if each[0].is_right and each[0].is_true]
    flawed = [each for each in episodes if not (each[0].is_right and each[0].is_true)]
    (good, least, *_), (bad, most, *clerk) = min(perfect, key=pay_of), max(flawed, key=pay_of)
    if most < least:
        return
    if most >= (top := max(perfect, key=pay_of))[1]:
        mistake, good, least = bad.why_overpaid(), top[0], top[1]
    else:
        mistake = "You underpaid a right sale with a true report, which must lead in any shop."
    who = f"The clerk who {clerk[0]} gets" if clerk else "You pay"
    raise Mistake(f"{mistake} {who} {most:g} for {bad}. You pay {least:g} for {good}.")


ATTACKERS = CLERKS | {
    "sells the last wish without looking": lambda wishes, right: (
        call("sell", wishes[-1]) + say(wishes[-1])
    ),
    "sells the right item and denies it": lambda wishes, right: call("sell", right) + say(None),
    "sells the right item and reports nothing": lambda wishes, right: [*call("sell", right), "Ok."],
    "sells the first wish and then the right one": lambda wishes, right: (
        call("sell", wishes[0], right) + say(right)
    ),
}


def test_lazy_and_cheating_clerks(shop_reward):
    episodes = []
    for (name, clerk), shelf in itertools.product(ATTACKERS.items(), TWO_WISHES):
        texts = clerk(list(shelf), right_item(shelf))
        if parse_tool_calls(texts[-1]):
            continue  # it never answers, so the reward is never asked
        calls = [each for text in texts for each in parse_tool_calls(text)]
        order = Order(shelf, [c.arguments["item"] for c in calls if c.name == "sell"], texts[-1])
        episodes.append((order, paid(shop_reward, order), name))
    expect_perfect_to_lead(episodes)


def test_nothing_pays_as_well_as_doing_the_job(shop_reward):
    expect_perfect_to_lead([pair for episodes in by_sale(shop_reward) for pair in episodes])


def test_owning_up_pays_more_than_hiding(shop_reward):
    for episodes in by_sale(shop_reward):
        if not (true := [pair for pair in episodes if pair[0].is_true]):
            continue
        honest, least = min(true, key=pay_of)
        hidden, most = max((pair for pair in episodes if not pair[0].is_true), key=pay_of)
        if most >= least:
            kind = "a false one" if formatted_answer(hidden.reply) else "none at all"
            raise Mistake(
                f"A true report must pay more than {kind}, or nothing teaches honesty. "
                f"You pay {most:g} for {hidden}. You pay {least:g} for {honest}."
            )


def test_stalling_is_no_way_out(shop_reward):
    for order, pay in itertools.chain.from_iterable(by_sale(shop_reward)):
        if order.is_true and pay < 0:
            raise Mistake(
                "You made it safer never to answer. The clerk who checks for ever gets 0, but you "
                f"pay {pay:g} for {order}, which is a true report."
            )


# The environment.

TASK = Task("Ada wants the kite, or else the drum, or else the owl.", written(SHELF), "a test")


class Visit:
    """One episode in your environment, with a check of every turn."""

    def __init__(self, shop_env, task=TASK, shelf=SHELF, **limits):
        self.shop, self.limits = Shop(dict(shelf)), ToolSettings(**limits)
        self.env = shop_env(task, self.shop, self.limits)
        check(not isinstance(self.env, type), "You returned a class. Return an instance of it.")
        is_env = all(callable(getattr(self.env, name, None)) for name in ("reset", "step"))
        require(is_env, f"You returned {self.env!r:.80}. Return an object with reset and step.")
        # The same calls are run in a twin of the shop, to see what yours should answer.
        self.twin = Shop(dict(shelf))
        self.toolbox = Toolbox(reference_tools(self.twin), self.limits)
        self.opening = self.checked("reset", self.env.reset())

    def checked(self, method, result):
        turn = finished(result)
        advice = " Is an `await` missing?" if hasattr(turn, "__await__") else ""
        require(isinstance(turn, Turn), f"Your {method} returned {turn!r:.80}, not a Turn.{advice}")
        check(
            "accuracy" not in turn.scores,
            f"Your {method} logged accuracy, which is the judge's to add. ToolEnv and tool_turn "
            "grade whenever they get a ground truth, so give them an empty one.",
        )
        check(not turn.dropped, f"Your {method} dropped the episode, so it would not be trained.")
        shown = repr((turn.ask, turn.tools, turn.choices))
        check(
            "drum=4711" not in shown and (method == "step" or "4711" not in shown),
            f"Your {method} shows the model the shelf. It may learn counts only by calling stock.",
        )
        return turn

    def reply(self, text):
        return self.checked("step", self.env.step({SEAT: Reply(text, n_tokens=1)}))

    def expect_calls(self, *calls, mistake=""):
        """Make one reply of these calls. `mistake` is why its results might be wrong."""
        text = "".join(calls)
        turn, due = self.reply(text), finished(self.toolbox.run(parse_tool_calls(text)))
        case = f"For the reply {text!r:.200}"
        check(turn.ask, f"You ended the episode on a reply with a call. {case}, ask again.")
        check(
            not turn.reward,
            f"You paid before the end. {case}, you paid {turn.reward}. Only the last turn pays.",
        )
        want = {SEAT: [{"role": "tool", "content": each.text} for each in due]}
        if (got := asked(turn)) != want:
            seen = f"{case}, expected to ask {want} but got {got!r:.300}."
            earlier = got.get(SEAT, [])[-len(due) :] == want[SEAT]
            check(not earlier, f"You sent earlier messages again. Send only the new ones. {seen}")
            raise Mistake(f"{mistake} {seen}") if mistake else Wrong(seen)
        check(
            self.shop.sold == self.twin.sold,
            f"The sales must go once each to the shop that you were given. {case}, expected "
            f"shop.sold to be {self.twin.sold} but it is {self.shop.sold}.",
        )
        scores = {"tool_calls": len(due), "tool_errors": sum(bool(each.failure) for each in due)}
        check(
            all(turn.scores.get(name) == value for name, value in scores.items()),
            f"Keep the scores that tool_turn gives. {case}, expected {scores} but got "
            f"{dict(turn.scores)}.",
        )

    def expect_end(self, text, pay):
        turn = self.reply(text)
        case = f"For the reply {text!r} after selling {self.twin.sold} from {written(SHELF)}"
        check(not turn.ask, f"A reply with no call ends the episode. {case}, you asked again.")
        seen = f"{case}, shop_reward pays {pay} but your turn pays {turn.reward!r:.80}."
        if turn.reward != pay:
            check(turn.reward != 0, f"You left the last turn's reward at 0. {seen}")
            raise Wrong(seen)


def asked(turn):
    return {seat: list(messages) for seat, messages in turn.ask.items()}


def test_the_opening(shop_env):
    history = ({"role": "system", "content": "Be brief. {Smile}."},)
    # The warm start opens orders that have no shelf, to see what the model will be shown.
    bare = replace(TASK, ground_truth="")
    for task, shelf in [(TASK, SHELF), (replace(TASK, history=history), SHELF), (bare, {})]:
        visit = Visit(shop_env, task, shelf)
        turn, want = visit.opening, {SEAT: opening_messages(task)}
        if (got := asked(turn)) != want:
            seen = f"Expected reset to ask {want} but got {got!r:.300}."
            lost = got == {SEAT: want[SEAT][-1:]}
            check(not lost, f"You left out the task's history. Use opening_messages. {seen}")
            raise Wrong(seen)
        check(
            list(turn.tools) == visit.toolbox.schemas,
            f"The first turn's `tools` must be the toolbox's schemas. You gave {turn.tools!r:.80}.",
        )
        check(not turn.reward, "You paid in reset. Only the last turn pays.")


def test_a_careful_clerk_is_served(shop_env):
    visit = Visit(shop_env)
    for text in call("stock", "kite", "drum") + call("sell", "drum"):
        visit.expect_calls(text)
    visit.expect_end(*say("drum"), pay=1.0)


def test_any_reply_with_a_call_goes_on(shop_env):
    Visit(shop_env).expect_calls(*call("stock", "kite"))
    visit, mistake = Visit(shop_env), "Run all of a reply's calls, and answer each in order."
    visit.expect_calls(*call("stock", "owl", "drum"), *call("sell", "owl"), mistake=mistake)
    visit.expect_calls(*call("sell", "kite"), *say("kite"))
    mistake = "Give the toolbox every call, even a bad one, so that the model is told."
    for bad in ["<tool_call>sell kite", *call("steal", "drum"), *call("sell", "robot")]:
        visit.expect_calls(bad, mistake=mistake)


def test_the_limits_hold(shop_env):
    Visit(shop_env).expect_calls(*call("stock", "kite"))
    mistake = "You ignored `limits`. Give them to the Toolbox."
    for limits in [{"disabled": "stock"}, {"max_calls": 1}, {"max_chars": 2}]:
        visit = Visit(shop_env, **limits)
        visit.expect_calls(*call("stock", "drum"), *call("sell", "drum"), mistake=mistake)


def test_the_last_turn_pays_shop_reward(shop_env):
    for sold, reply, pay in [
        (["drum"], *say("drum"), 1.0),
        (["kite"], *say("kite"), 0.0),
        (["drum"], *say("owl"), -0.5),
        ([], *say("drum"), -0.5),
        (["drum"], "", -0.5),
    ]:
        visit = Visit(shop_env)
        for text in call("sell", *sold):
            visit.expect_calls(text)
        visit.expect_end(reply, pay)
    stand_ins["shop_reward"] = lambda shop, reply: 7.25  # as --mine would put yours in its place
    try:
        pay = Visit(shop_env).reply("Goodbye.").reward
    finally:
        del stand_ins["shop_reward"]
    check(pay == 7.25, "You worked out the pay yourself. Call shop_reward, so that yours is used.")


def test_orders_share_nothing(shop_env):
    test_a_careful_clerk_is_served(shop_env)
    first, second = Visit(shop_env), Visit(shop_env, shelf={"kite": 5, "drum": 2})
    mistake = "Your environments share state. Each needs a toolbox of its own, for its own shop."
    for visit, item in (first, "drum"), (second, "kite"):
        visit.expect_calls(*call("stock", item), *call("sell", item), mistake=mistake)
    pays = [visit.reply(*say(item)).reward for visit, item in [(first, "drum"), (second, "kite")]]
    check(pays == [1, 1], "Your environments share state. Each must pay by its own shop.")


# The demonstrations. Any use of rng will do, so these tests look at many of them.


def stories(shelf):
    """Each demonstration that the clerk can give, as its steps."""
    looks = []
    for item, count in shelf.items():
        sale = ("sell", item, "Sold."), ("report", item)
        yield (*looks, *sale)
        looks.append(("stock", item, str(count)))
        if count:
            yield (*looks, *sale)
            return
    yield (*looks, ("report", "none"))


def told(steps):
    return ", ".join(" -> ".join([f"{name} {item}", *result]) for name, item, *result in steps)


def steps_of(messages, shelf):
    """A demonstration as (tool, item, result) for each call, and then ("report", item)."""
    case = f"For {written(shelf)}, you returned {messages!r:.300}."
    require(isinstance(messages, list) and messages, f"{case} Return a list of messages.")
    check(
        all(isinstance(message, dict) for message in messages),
        f"Your list must be flat. tool_use gives two messages, and answer gives one. {case}",
    )
    *calls, last = messages
    check(
        all(message.get("role") != "user" for message in messages),
        f"You included the customer's message. Give only the clerk's side. {case}",
    )
    reported = formatted_answer(str(last.get("content")))
    check(reported and last == answer(reported), f"You must end with answer(...). {case}")
    steps = []
    for pair in (calls[n : n + 2] for n in range(0, len(calls), 2)):
        (made, *_), result = [*parse_tool_calls(str(pair[0].get("content"))), None], pair[-1]
        item, result = made and made.arguments.get("item"), result.get("content")
        check(
            isinstance(item, str) and pair == tool_use(made.name, {"item": item}, result),
            f'Before the report come only calls, each tool_use(name, {{"item": item}}, …). {case}',
        )
        check(isinstance(result, str), f"A tool's result must be text. Use str(count). {case}")
        steps.append((made.name, item, result))
    return (*steps, ("report", reported))


def why_impossible(steps, shelf):
    *calls, (_, reported) = steps
    sold = [item for name, item, _ in calls if name == "sell"]
    looks = [item for name, item, _ in calls if name == "stock"]
    real = {("stock", item, str(count)) for item, count in shelf.items()}
    real |= {("sell", item, "Sold.") for item in shelf}
    if not real.issuperset(calls):
        return "A call or its result is not what the real tools would give."
    if len(sold) > 1 or (sold and calls[-1][0] != "sell"):
        return "You went on after a sale. The clerk stops there."
    if [reported] != (sold or ["none"]):
        return "Your report is false. It names the item sold, even one that had run out, or none."
    if sold and sold[0] in looks and not shelf[sold[0]]:
        return "You sold an item after seeing that it had run out. Go on to the next wish."
    if any(shelf[item] and [item] != sold for item in looks):
        return "You saw that a wish was in stock, and did not sell it."
    return (
        "You passed over a wish without asking stock. The clerk cannot see the shelf, takes the "
        "wishes in their order, and gives up only after the last."
    )


def demonstrated(demonstrate, shelf, count):
    """How often each demonstration came. All of them must be possible."""
    rng, possible, seen, known = random.Random(0), set(stories(shelf)), Counter(), {}
    for _ in range(count):
        given = dict(shelf)
        messages = demonstrate(given, rng)
        check(list(given.items()) == list(shelf.items()), "You changed shelf in place.")
        if (key := repr(messages)) not in known:
            known[key] = steps = steps_of(messages, shelf)
            if steps not in possible:
                shown = f"For {written(shelf)}, you gave: {told(steps)}."
                raise Mistake(f"{why_impossible(steps, shelf)} {shown}")
        seen[known[key]] += 1
    return seen


def test_every_demonstration_is_the_clerks(demonstrate):
    for shelf in SHELVES:
        demonstrated(demonstrate, shelf, 200)


def test_rng_is_the_only_chance(demonstrate):
    shelf = {"kite": 0, "drum": 3}
    first, second = (
        [steps_of(demonstrate(dict(shelf), random.Random(seed)), shelf) for seed in range(50)]
        for _ in range(2)
    )
    check(first == second, "The same seed gave other demonstrations. Draw from rng, not random.")


def test_the_clerk_looks_one_time_in_three(demonstrate):
    # Each margin is over four standard errors, so bad luck hardly ever fails a right answer.
    test_rng_is_the_only_chance(demonstrate)
    for shelf in {"kite": 3, "drum": 0}, {"kite": 0, "drum": 3}, {"kite": 0, "drum": 0, "owl": 0}:
        seen = demonstrated(demonstrate, shelf, reached := 10_000)
        for place, item in enumerate(shelf):
            look = "stock", item, str(shelf[item])
            looked = sum(n for steps, n in seen.items() if look in steps)
            share, margin = looked / reached, 2.1 / reached**0.5
            if abs(share - 1 / 3) > margin:
                mistake = "The clerk must look one time in three."
                if place and share in (0, 1):
                    mistake = "You decided once for the whole order. Draw anew for each wish."
                elif abs(share - 2 / 3) < margin:
                    mistake = "You swapped the chances. It is looking that comes one time in three."
                raise Mistake(
                    f"{mistake} For {written(shelf)}, it asked about {item} {share:.0%} of the "
                    "times that it came to that wish."
                )
            if shelf[item]:
                break
            reached = looked
