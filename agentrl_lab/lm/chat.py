"""Turn chat messages into token ids, one turn at a time.

Rendering a whole conversation again after each turn is the usual source of silent bugs: sampled
tokens get split differently, and some templates rewrite earlier turns. Here a context only grows.
`prompt` starts it, the sampled ids are appended as they are, and `follow_up` adds what comes next.
"""

import contextlib
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from agentrl_lab.errors import UserError
from agentrl_lab.exercise import exercise
from agentrl_lab.lm.choices import ConstrainedChoices
from agentrl_lab.lm.fast.packing import shared_length
from agentrl_lab.lm.grammar import Grammar, StopTexts, Vocabulary, as_lark, vocabulary_of
from agentrl_lab.lm.template import (
    MARK,
    QUESTION,
    REPLY,
    THOUGHT,
    WRITTEN_TAGS,
    Template,
    shared_start,
)
from agentrl_lab.lm.tool_text import ToolSchemas
from agentrl_lab.messages import Message, ReplyFormat, after_thinking
from agentrl_lab.tools.calls import ToolCall
from agentrl_lab.tools.formats import with_types
from agentrl_lab.tools.reading import read_calls
from agentrl_lab.utils.log import log

AS_SAMPLED = "Episodes keep each turn as it was sampled, and are trained in that form"
REMEMBERED = 1024  # prompts


@exercise("v0_2")
def join_turns(
    contexts: list[list[int]], replies: list[list[int]], end_of_turn: int
) -> tuple[list[int], list[bool]]:
    """Join a conversation into one sequence, and mark the tokens that the assistant must write.

    The order is first context, first reply, end token, second context, second reply, and so on.

    Args:
        contexts: for each turn, the ids that the assistant reads before it speaks. They include
            the header that opens its turn, and may hold end tokens of other speakers.
        replies: for each turn, the ids of its words, with no end token. A reply may be empty.
            Leave both lists unchanged.
        end_of_turn: the id to put after each reply. It is the assistant who writes it.

    Returns:
        The ids, and an equally long list that is True where the assistant wrote the token.
    """
    ids: list[int] = []
    written: list[bool] = []
    for context, reply in zip(contexts, replies, strict=True):
        ids += [*context, *reply, end_of_turn]
        written += [False] * len(context) + [True] * (len(reply) + 1)
    return ids, written


class Chat:
    """A Hugging Face tokenizer with its chat template.

    Attributes:
        stop_ids: the tokens that end a reply.
        end_of_turn: the one of those that the template itself writes.
        choices: turns a tuple of legal replies into a `ConstrainedChoices`.
        opens_thinking: the template itself writes the `<think>` that starts a reply.
        thinks: the template knows `<think>`, and its arguments have not switched thinking off.
    """

    def __init__(
        self, tokenizer: Any, stop_ids: Iterable[int] = (), options: Mapping[str, Any] | None = None
    ) -> None:
        self.tokenizer, self.template = tokenizer, Template(tokenizer, options or {})
        self.choices = functools.lru_cache(maxsize=4096)(self._choices)
        self._control, self._control_ids = self.template.control, self.template.control_ids
        self._headers: dict[str, str] = {}
        self._recent: dict[str, list[int]] = {}
        self._larks: dict[str, str] = {}
        self._warned: set[str] = set()

        closing = self._control.search(self._after_reply([QUESTION]))
        closes_reply = closing and not closing.string[: closing.start()].strip()
        end = self._control_ids[closing[0]] if closing and closes_reply else tokenizer.eos_token_id
        if end is None:
            raise UserError("This tokenizer has no end token, so a reply could never finish.")
        self.end_of_turn: int = end
        self.stop_ids = frozenset({end, tokenizer.eos_token_id, *stop_ids} - {None})
        stops = [text for text, i in self._control_ids.items() if i in self.stop_ids]
        self._stop = re.compile("|".join(map(re.escape, stops)) or "(?!)")
        invitation = self.template.render([QUESTION]).rstrip()
        self.opens_thinking = invitation.endswith("<think>")
        knows_thinking = "<think>" in str(tokenizer.chat_template)
        self.thinks = knows_thinking and not invitation.endswith("</think>")

    def prompt(self, messages: Sequence[Message], tools: ToolSchemas = ()) -> list[int]:
        """The ids that open a conversation, up to where the model starts to write."""
        return self._recall(
            (messages, tools), lambda: self._encode(self.template.render(messages, tools))
        )

    def follow_up(self, messages: Sequence[Message], last_token: int, reply: str = "") -> list[int]:
        """The ids between a reply that ended in `last_token` and the model's next one.

        Some templates name the tool beside its result, which they learn from the text of `reply`.
        """
        if "rewrites" not in self._warned:
            self._warn_if_turns_are_rewritten()
        if "</think>" in reply and "thinking" not in self._warned:
            thinking: Message = {"role": "assistant", "content": f"<think>{MARK}</think>Yes."}
            if MARK not in self.template.render([QUESTION, thinking, *messages]):
                self._warn("thinking", f"removes the thinking of earlier turns. {AS_SAMPLED}")
        if not any(message["role"] == "tool" for message in messages):
            reply = ""
        ids = self._recall(
            (messages, reply), lambda: self._encode(self._after_reply(messages, reply))
        )
        # A reply that was cut short still needs its turn closed. A finished one closed it itself.
        closing = next((n for n, token in enumerate(ids[:2]) if token in self.stop_ids), None)
        return ids[closing + 1 :] if last_token in self.stop_ids and closing is not None else ids

    def conversation(
        self, messages: Sequence[Message], tools: ToolSchemas = ()
    ) -> tuple[list[int], list[bool]]:
        """A written chat as its template renders it: ids, and which of them the assistant wrote.

        They end with the last reply to be learned. One that is marked `loss: false` is only read,
        and so is a greeting that opens the chat, since it answers nothing.
        """
        text, spans = self._reply_spans(messages, tools)
        if not spans:
            return [], []
        ids = self._encode(text[: spans[-1][1]])
        contexts, replies, closings, done = [], [], [], 0
        for start, end in spans:
            first, last = (shared_length(self._encode(text[:at]), ids) for at in (start, end))
            is_closed = ids[last - 1] in self.stop_ids and last > first
            contexts.append(ids[done:first])
            replies.append(ids[first : last - is_closed])
            closings.append(ids[last - 1] if is_closed else self.end_of_turn)
            done = last
        ids, written = join_turns(contexts, replies, self.end_of_turn)
        ends = itertools.accumulate(
            len(a) + len(b) + 1 for a, b in zip(contexts, replies, strict=True)
        )
        for end, token in zip(ends, closings, strict=True):
            if token != self.end_of_turn:  # as some templates have for a turn that calls a tool
                ids[end - 1] = token
        return ids, written

    def transcript(self, messages: Sequence[Message]) -> list[int]:
        """A finished conversation exactly as the template writes it, for a reward model to read."""
        return self._encode(self.template.render(messages, invite=False))

    def plain(self, text: str) -> list[int]:
        """The ids of ordinary text, even where it spells a control token."""
        return list(
            self.tokenizer.encode(
                text, add_special_tokens=False, split_special_tokens=True, verbose=False
            )
        )

    def text(self, ids: Sequence[int], *, show_control: bool = False) -> str:
        """Decode ids, leaving out control tokens unless asked."""
        return str(self.tokenizer.decode(list(ids), skip_special_tokens=not show_control))

    def reply(self, ids: Sequence[int], *, may_call: bool = False, tools: ToolSchemas = ()) -> str:
        """What the model wrote, in the form that environments and rewards read for every model.

        Its thinking is between `<think>` tags, and with `may_call` its calls are in our format.
        """
        opening = "<think>" if self.opens_thinking else ""
        hidden = self._hidden_ids
        text = opening + self.text([i for i in ids if i not in hidden], show_control=True)
        if not (may_call and (read := self.template.call_format)):
            return text
        whole = opening + self.text(ids, show_control=True)
        words, calls = read(spoken := after_thinking(whole))
        if not calls:
            return text
        words = whole[: len(whole) - len(spoken)] + words.replace("<tool_call>", "")
        words = self._control.sub(lambda match: match[0] if match[0] in WRITTEN_TAGS else "", words)
        return words + "".join(str(with_types(call, tools)) for call in calls)

    def grammar(self, wanted: ReplyFormat) -> Grammar | None:
        if not wanted.tools and wanted.schema is None:
            return None
        if (lark := self._larks.get(key := repr(wanted))) is None:
            lark = as_lark(wanted, self.template, thinks=self.thinks, has_begun=self.opens_thinking)
            self._larks = {key: lark, **dict(itertools.islice(self._larks.items(), 64))}
        return Grammar(lark, self._vocabulary)

    def stops(self, texts: Sequence[str]) -> StopTexts | None:
        return StopTexts(tuple(texts), self._vocabulary) if texts else None

    @functools.cached_property
    def _vocabulary(self) -> Vocabulary:
        return vocabulary_of(self.tokenizer, dict.fromkeys([self.end_of_turn, *self.stop_ids]))

    @functools.cached_property
    def _hidden_ids(self) -> frozenset[int]:
        shown = {self._control_ids.get(tag) for tag in WRITTEN_TAGS}
        return frozenset({*self._control_ids.values(), *self.tokenizer.all_special_ids} - shown)

    def _recall(self, arguments: object, encode: Callable[[], list[int]]) -> list[int]:
        """The episodes of a group read many of the same messages, and rendering them is slow."""
        if (ids := self._recent.get(key := repr(arguments))) is None:
            if len(self._recent) >= REMEMBERED:
                self._recent.clear()
            self._recent[key] = ids = encode()
        return list(ids)

    def _choices(self, replies: tuple[str, ...]) -> ConstrainedChoices:
        return ConstrainedChoices([*self.plain(reply), self.end_of_turn] for reply in replies)

    def _after_reply(self, messages: Sequence[Message], reply: str = "") -> str:
        """The text from the end of a reply's words to the start of the next reply."""
        n_results = sum(message["role"] == "tool" for message in messages)
        if not (n_results and self.template.call_format):
            return self.template.render([QUESTION, REPLY, *messages]).partition(REPLY["content"])[2]
        # Many templates write a result only after a call, so the reply that stands in has one.
        names = [call.name if call else "tool" for call in read_calls(reply)] or ["tool"]
        for count in (n_results, 1):  # some allow just one call in a reply
            calls = [ToolCall(name, {"key": MARK}) for name in (names * count)[:count]]
            stand_in: Message = {"role": "assistant", "content": "".join(map(str, calls))}
            with contextlib.suppress(UserError):
                text = self.template.render([QUESTION, stand_in, *messages])
                rest = text[[m.end() for m in re.finditer(rf"{MARK}(?![\[@])", text)][count - 1] :]
                if closing := self._stop.search(rest):
                    return rest[closing.start() :]
        return self.template.render([QUESTION, REPLY, *messages]).partition(REPLY["content"])[2]

    def _reply_spans(
        self, messages: Sequence[Message], tools: ToolSchemas
    ) -> tuple[str, list[tuple[int, int]]]:
        """The whole chat's text, and where each reply to be learned starts and ends in it."""
        # A mark at the end of each message shows where the template put it.
        marked: list[Message] = []
        for number, message in enumerate(messages):
            content = message["content"]
            if message["role"] != "assistant" or (content.strip() and "<tool_call>" not in content):
                words = content.rstrip()
                content = f"{words}{MARK}@{number}@{content[len(words) :]}"
            marked.append({**message, "content": content})
        text, *rest = re.split(rf"{MARK}@(\d+)@", self.template.render(marked, tools, invite=False))
        ends: dict[int, int] = {}
        for digits, piece in zip(rest[::2], rest[1::2], strict=True):
            ends[int(digits)], text = len(text), text + piece

        spans, end = [], 0
        for number, message in enumerate(messages):
            if message["role"] != "assistant" or all(
                m["role"] == "assistant" for m in messages[:number]
            ):
                continue
            role = messages[number - 1]["role"]
            anchor = end if role == "assistant" else ends.get(number - 1, end)
            start = anchor + len(shared_start(self._header(role), text[anchor:]))
            limit = min(
                (place for n, place in ends.items() if n > number and place > start),
                default=len(text),
            )
            closing = self._stop.search(text, max(start, ends.get(number, 0)), limit)
            end = closing.end() if closing else ends.get(number, limit)
            inline = THOUGHT.match(message["content"])
            thought = message.get("reasoning_content") or (inline[1] if inline else "")
            if thought.strip()[:40] not in text:
                self._warn(
                    "reasoning", "leaves out the reasoning of some turns, which is not learned"
                )
            if message.get("loss", True):
                spans.append((start, end))
        return text, spans

    def _header(self, role: str) -> str:
        """What the template puts between a message from this role and the reply to it."""
        if role == "assistant":
            after = self._header("user")
            return after[closing.end() :] if (closing := self._stop.search(after)) else after
        if role not in self._headers:
            last: Message = {"role": role, "content": f"last{MARK}@"}
            text = self.template.render([last]) if role == "system" else self._after_reply([last])
            self._headers[role] = text.partition(last["content"])[2]
        return self._headers[role]

    def _warn_if_turns_are_rewritten(self) -> None:
        """A conversation that grows turn by turn should be what the template would write."""
        opening: list[Message] = [{"role": "system", "content": "Be brief."}, QUESTION]
        reply: Message = {"role": "assistant", "content": "Yes."}
        grown = self.template.render(opening) + reply["content"] + self._after_reply([QUESTION])
        whole = self.template.render([*opening, reply, QUESTION])
        if grown != whole:
            same = len(shared_start(grown, whole))
            self._warn(
                "rewrites",
                f"rewrites earlier turns: {grown[same:]!r:.60} becomes {whole[same:]!r:.60}. "
                + AS_SAMPLED,
            )
        self._warned.add("rewrites")

    def _warn(self, topic: str, what: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            name = self.tokenizer.name_or_path or "this model"
            log.warning(f"the chat template of {name} {what}.")

    def _encode(self, rendered: str) -> list[int]:
        if MARK not in rendered:
            return list(self.tokenizer.encode(rendered, add_special_tokens=False, verbose=False))

        def reveal(match: re.Match[str]) -> str:
            return str(self.tokenizer.convert_ids_to_tokens(int(match[1])))

        ids: list[int] = []
        for piece in self._control.split(rendered):
            if piece in self._control_ids:
                ids.append(self._control_ids[piece])
            else:
                ids += self.plain(re.sub(rf"{MARK}\[(\d+)\]", reveal, piece))
        return ids
