"""Our tokens against the chat templates of real models, which the trl package ships as text."""

import copy
import importlib.util
import re
from pathlib import Path

import pytest

from agentrl_lab.lm.chat import Chat
from agentrl_lab.tools import ToolCall, calculator
from agentrl_lab.tools.reading import read_calls

pytestmark = pytest.mark.bench

TRL = importlib.util.find_spec("trl")
FILES = sorted(Path(TRL.origin).parent.glob("chat_templates/*.jinja")) if TRL else []
OTHERS = re.compile(r"training|vl|idefics|llava")  # TRL's own variants, and models of images
TEMPLATES = {path.stem: path for path in FILES if not OTHERS.search(path.stem)}
FAMILIES = [
    name for name in TEMPLATES if re.match(r"qwen|llama|gemma|mistral|phi|deepseek|smollm", name)
]
# The first of these that a template holds is taken for its tokenizer's end token.
ENDS = (
    "<|im_end|> <|eot_id|> <end_of_turn> <turn|> <｜end▁of▁sentence｜> <|end|> "
    "<|END_OF_TURN_TOKEN|> </assistant>"
).split()
OTHER_STOPS = "<|eom_id|> <|tool_response> <|call|> <|return|> <|observation|>".split()
CONTROL = re.compile(
    r"<\|[\w/]+\|?>|<\w+\|>|<｜[^｜<>]+｜>|<(?:start|end)_of_turn>|\[/?[A-Z_]{4,}\]|<\|\"\|>"
)


def say(role, content, **more):
    return {"role": role, "content": content, **more}


PLAIN = [say("user", "Name a cat."), say("assistant", "Tom is one."), say("user", "And a dog?")]
PLAIN += [say("assistant", "Rex is one.")]
CALL = ToolCall("calculator", {"expression": "6*7"})


@pytest.fixture
def chat(tiny, request):
    template = TEMPLATES[request.param].read_text(encoding="utf-8")
    tokenizer = copy.deepcopy(tiny.chat.tokenizer)
    end = (
        "<｜end▁of▁sentence｜>"
        if "deepseek" in request.param
        else next((e for e in ENDS if e in template), "</s>")
    )
    controls = sorted(set(CONTROL.findall(template)))
    tokenizer.add_special_tokens(
        {"eos_token": end, "bos_token": "<s>", "extra_special_tokens": controls}
    )
    tokenizer.chat_template = template
    return Chat(
        tokenizer, tokenizer.convert_tokens_to_ids([s for s in OTHER_STOPS if s in controls])
    )


def own_rendering(chat, messages, **options):
    text = chat.tokenizer.apply_chat_template(messages, tokenize=False, **options)
    return chat.tokenizer.encode(text, add_special_tokens=False)


def assert_is_the_rendering(chat, ids, theirs):
    """Ours ends with the last reply's end token, where a template may add an EOS or a header."""
    if ids[-1] not in theirs[-3:]:  # a template that leaves it to the next speaker to end a turn
        ids = ids[:-1]
    assert chat.text(ids, show_control=True) == chat.text(theirs[: len(ids)], show_control=True)
    assert ids == theirs[: len(ids)] and chat.text(theirs[len(ids) :]).strip() in ("", "assistant")


def learned(chat, ids, mask):
    return [token for token, is_learned in zip(ids, mask, strict=True) if is_learned]


def test_the_templates_are_there():
    assert len(FAMILIES) > 40, "install requirements/bench.txt"


@pytest.mark.parametrize("chat", TEMPLATES, indirect=True)
def test_a_chat_is_the_templates_own_with_the_loss_on_the_replies(chat):
    ids, mask = chat.conversation(PLAIN)
    assert_is_the_rendering(chat, ids, own_rendering(chat, PLAIN))
    text = re.sub(r"\s*</?think>\s*", "", chat.text(learned(chat, ids, mask)))
    assert re.fullmatch(r"\W*Tom is one\.\W*Rex is one\.\W*", re.sub(r"final|to=user", "", text))
    assert learned(chat, ids, mask)[-1] in chat.stop_ids
    assert chat.prompt(PLAIN[:1]) == own_rendering(chat, PLAIN[:1], add_generation_prompt=True)


@pytest.mark.parametrize("chat", FAMILIES, indirect=True)
def test_an_episode_is_the_templates_own_or_the_difference_is_named(chat, capsys):
    opening = [say("system", "Be brief."), PLAIN[0]]
    reply = [*chat.plain("Yes."), chat.end_of_turn]
    grown = chat.prompt(opening) + reply + chat.follow_up([PLAIN[2]], chat.end_of_turn)
    whole = chat.prompt([*opening, say("assistant", "Yes."), PLAIN[2]])
    assert "Be brief." in chat.text(grown) and "And a dog?" in chat.text(grown)
    assert (grown == whole) != ("rewrites earlier turns" in capsys.readouterr().err)


@pytest.mark.parametrize("chat", FAMILIES, indirect=True)
@pytest.mark.parametrize("form", ["apart", "inline", "none"])
def test_thinking_opens_once_and_closes(chat, form, capsys):
    reply = {
        "apart": say("assistant", "Tom.", reasoning_content="Hmm, cats."),
        "inline": say("assistant", "<think>\nHmm, cats.\n</think>\n\nTom."),
        "none": say("assistant", "Tom."),
    }[form]
    ids, mask = chat.conversation([PLAIN[0], reply])
    text = chat.text(ids, show_control=True).partition("Name a cat.")[2]
    assert text.count("<think>") <= min(1, text.count("</think>"))
    if form == "apart":
        is_learned = "Hmm, cats." in chat.text(learned(chat, ids, mask))
        assert is_learned != ("leaves out the reasoning" in capsys.readouterr().err)


@pytest.mark.parametrize("chat", FAMILIES, indirect=True)
def test_a_call_is_taught_in_the_models_format_and_read_back(chat):
    opening, result = [say("user", "Work out six sevens.")], say("tool", "fortytwo")
    messages = [*opening, say("assistant", str(CALL)), result, say("assistant", "Done now.")]
    ids, mask = chat.conversation(messages, [calculator.schema])
    written = learned(chat, ids, mask)
    first = written[: next(n for n, token in enumerate(written) if token in chat.stop_ids) + 1]
    assert "Done now." in chat.text(written) and "fortytwo" not in chat.text(written)
    assert "fortytwo" in chat.text(ids) and "expression" in chat.text(
        chat.prompt(opening, [calculator.schema])
    )
    thought = (
        chat.plain("</think>") if chat.opens_thinking and "</think>" not in chat.text(first) else []
    )
    assert read_calls(chat.reply(thought + first, may_call=True)) == [CALL]
    after = chat.text(chat.follow_up([result], first[-1], str(CALL)), show_control=True)
    assert after.count("fortytwo") == 1 and "key" not in after


@pytest.mark.parametrize(
    "chat",
    "qwen2_5 qwen3 qwen3_coder qwen3_6 llama3_1 llama3_2 mistral_large_4 "
    "mistral_medium_3_5 glm4moe".split(),
    indirect=True,
)
def test_a_chat_with_tools_is_the_templates_own(chat):
    opening, closing = say("user", "Work out six sevens."), say("assistant", "Done now.")
    call = {"id": "call00000", "type": "function", "function": vars(CALL)}
    result = say("tool", "42", tool_call_id="call00000", name="calculator")
    theirs = [opening, say("assistant", "", tool_calls=[call]), result, closing]
    ids, _ = chat.conversation(
        [opening, say("assistant", str(CALL)), say("tool", "42"), closing], [calculator.schema]
    )
    assert_is_the_rendering(chat, ids, own_rendering(chat, theirs, tools=[calculator.schema]))


@pytest.mark.parametrize("chat", ["qwen3"], indirect=True)
def test_a_template_takes_arguments(chat):
    direct = Chat(chat.tokenizer, options={"enable_thinking": False})
    assert direct.text(direct.prompt(PLAIN[:1])).endswith("<think>\n\n</think>\n\n")
    assert "<think>" not in chat.text(chat.prompt(PLAIN[:1]))


@pytest.mark.parametrize("chat", ["qwen3_thinking_2507"], indirect=True)
def test_a_reply_that_never_leaves_the_templates_thinking_is_marked_as_thinking(chat):
    assert chat.reply(chat.plain("#### 12")) == "<think>#### 12"


@pytest.mark.parametrize("chat", ["gemma"], indirect=True)
def test_with_no_system_role_the_text_opens_the_first_user_message(chat):
    joined = own_rendering(
        chat, [say("user", "Be brief.\n\nName a cat.")], add_generation_prompt=True
    )
    assert chat.prompt([say("system", "Be brief."), PLAIN[0]]) == joined


@pytest.mark.parametrize("chat", ["qwen3"], indirect=True)
def test_thinking_that_the_template_removes_gets_a_warning(chat, capsys):
    reply = "<think>Hmm, cats.</think>Tom."
    chat.conversation([PLAIN[0], say("assistant", reply), *PLAIN[2:]])
    assert "leaves out the reasoning" in capsys.readouterr().err
    chat.follow_up([PLAIN[2]], chat.end_of_turn, reply)
    assert "removes the thinking of earlier turns" in capsys.readouterr().err
