"""Graded tests for the agent build. Each takes one of your stages as its argument."""

import copy
import itertools

import torch
from tokenizers.processors import TemplateProcessing

from agentrl_lab.course.builds import pretrained, training_data
from agentrl_lab.course.expect import require
from agentrl_lab.course.expect_updates import expect_short_run, expect_to_learn
from agentrl_lab.course.grading import Mistake, trains
from agentrl_lab.minimal import agent
from agentrl_lab.tools.calls import ToolCall

SYSTEM = "Be a helpful assistant."
# Real templates, reduced to what matters here and spelled with the tiny tokenizer's control tokens.
# Both open every chat with a system prompt. Granite's also puts all results into one user turn.
OPENING = "<|im_start|>system\n" + SYSTEM + "<|im_end|>\n{% for m in messages %}"
MESSAGE = "<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n"
RESULT = (
    "{% if loop.first or loop.previtem.role != 'tool' %}<|im_start|>user{% endif %}"
    "{{ '\\n<tool_response>\\n' + m.content }}\n</tool_response>"
    "{% if loop.last or loop.nextitem.role != 'tool' %}<|im_end|>\n{% endif %}"
)
ENDING = "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
EITHER = "{% if m.role == 'tool' %}" + RESULT + "{% else %}" + MESSAGE + "{% endif %}"
TEMPLATES = {"SmolLM2": OPENING + MESSAGE + ENDING, "Granite": OPENING + EITHER + ENDING}


def in_the_style_of(name, tokenizer):
    tokenizer = copy.deepcopy(tokenizer)
    tokenizer.chat_template = TEMPLATES[name]
    return tokenizer


def asking(expression, name="calculator"):
    return str(ToolCall(name, {"expression": expression}))


def test_good_calls(run_calls):
    for reply, want in [("It is 5.", []), (asking("2+3") + " and " + asking("4*5"), ["5", "20"])]:
        got = run_calls(reply)
        require(got == want, f"For {reply!r}, expected {want} but got {got}.")


def test_bad_calls(run_calls):
    bad = ["<tool_call>{", asking("1", "search"), asking(7), str(ToolCall("calculator", {}))]
    for reply in bad:
        got = run_calls(reply + asking("1+1"))
        fine = len(got) == 2 and got[0].startswith("Error") and got[1] == "2"
        require(fine, f"For {reply!r} and a good call, expected an error and '2' but got {got}.")


def check_results(result_tokens, tokenizer, template):
    for results in ["5"], ["12", "7"]:
        chat = [{"role": "user", "content": "dog"}, {"role": "assistant", "content": "cat"}]
        chat += [{"role": "tool", "content": result} for result in results]
        text = tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
        want = text.partition("cat" + tokenizer.eos_token)[2]
        got = tokenizer.decode(result_tokens(tokenizer, results))
        if "system" in got:
            raise Mistake(
                f"With {template}, your ids put a whole system prompt before the result. Such a "
                "template opens every chat with one, also a chat of tool messages alone. Render "
                "a whole chat, and keep only what follows the reply's end token."
            )
        if got == want[1:]:
            raise Mistake("You left out the line break that follows the reply's end token.")
        if got == tokenizer.eos_token + want:
            raise Mistake("You repeated the end token, which the reply already has.")
        if got == "<|im_start|>" + want:
            raise Mistake("This tokenizer adds a start token. Use add_special_tokens=False.")
        if got != want and want.startswith(got):
            raise Mistake("You left out the next header. Use add_generation_prompt=True.")
        require(got == want, f"With {template}, your ids spell {got!r}, and not {want!r}.")


def test_the_tokens_between_two_replies(result_tokens):
    tokenizer = copy.deepcopy(pretrained()[1])
    check_results(result_tokens, tokenizer, "the tiny model's template")
    for name in TEMPLATES:
        check_results(result_tokens, in_the_style_of(name, tokenizer), f"a template like {name}'s")
    # Llama's tokenizer, among others, puts a start token before every text that it encodes.
    start = [("<|im_start|>", tokenizer.convert_tokens_to_ids("<|im_start|>"))]
    adding = TemplateProcessing(single="<|im_start|> $A", special_tokens=start)
    tokenizer.backend_tokenizer.post_processor = adding
    check_results(result_tokens, tokenizer, "a tokenizer that adds a start token")


def check_episodes(play_agents, model, tokenizer):
    torch.manual_seed(0)
    questions = [question for question, _ in training_data("calculator")[:6]]
    rows, texts = play_agents(model, tokenizer, questions)
    require(len(rows) == len(texts) == 6, "Return one row and one text for each question.")
    for question, (ids, written), last in zip(questions, rows, texts, strict=True):
        require(len(ids) == len(written), "A row needs one true or false for each id.")
        if written[0]:
            raise Mistake("You marked the prompt as written, which puts a loss on it.")
        runs = itertools.groupby(zip(ids, written, strict=True), key=lambda pair: bool(pair[1]))
        prompt, *parts = ([token for token, _ in run] for _, run in runs)
        chat = [{"role": "user", "content": question}]
        want = tokenizer.apply_chat_template(chat, tools=agent.SCHEMAS, add_generation_prompt=True)
        require(prompt == want["input_ids"], "The prompt is the chat template's, with the tools.")
        require(parts, "You marked nothing as written.")
        for turn, (reply, read) in enumerate(itertools.zip_longest(parts[::2], parts[1::2]), 1):
            if tokenizer.eos_token_id in reply[:-1]:
                raise Mistake("You marked a tool's output as written, which puts a loss on it.")
            ended = reply[-1] == tokenizer.eos_token_id
            require(len(reply) == 24 or (ended and len(reply) < 24), "Replies stop at 24 tokens.")
            results = agent.run_calls(text := tokenizer.decode(reply, skip_special_tokens=True))
            if results and ended and turn < 4:
                want = agent.result_tokens(tokenizer, results)
                require(read == want, "After a call, add its `result_tokens`, and play on.")
            else:
                cause = "is the fourth" if results and ended else "has no call, or no end token"
                require(not read, f"You went on after a reply that {cause}.")
        require(not read, "The model must reply to its last tool result.")
        require(last == text, f"The last reply is {text!r}, but you returned {last!r}.")


def test_episodes(play_agents):
    check_episodes(play_agents, *pretrained())


def test_a_model_that_always_calls(play_agents):
    model, tokenizer = pretrained()
    (opening,), (line_break,) = tokenizer.encode("<tool_call>"), tokenizer.encode("\n")

    def call_after_each_header(_, args, kwargs, output):
        ids = kwargs["input_ids"] if "input_ids" in kwargs else args[0]
        output.logits[ids[:, -1] == line_break, -1, opening] += 100

    model.register_forward_hook(call_after_each_header, with_kwargs=True)
    check_episodes(play_agents, model, tokenizer)
    check_episodes(play_agents, model, in_the_style_of("Granite", tokenizer))


def test_a_model_that_never_stops(play_agents):
    model, tokenizer = pretrained()

    def forbid_the_end(_, args, output):
        output.logits[..., tokenizer.eos_token_id] = -1e4

    model.register_forward_hook(forbid_the_end)
    check_episodes(play_agents, model, tokenizer)


def test_two_steps(train_agent):
    first, _ = expect_short_run(train_agent, "train_agent")
    require(0.05 < first < 0.95, f"The first mean reward is near 0.5. You logged {first:.3g}.")


@trains
def test_it_learns_word_problems(train_agent):
    expect_to_learn(train_agent, "train_agent")
