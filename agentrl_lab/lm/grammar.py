"""Make a reply be a tool call or JSON, by allowing only the tokens that can lead to one.

It limits the sampler as `ConstrainedChoices` does, and the update in the same way.
"""

import functools
import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from agentrl_lab.errors import UserError
from agentrl_lab.lm.choices import Allowed, Constraint, as_list
from agentrl_lab.lm.template import Template
from agentrl_lab.messages import ReplyFormat
from agentrl_lab.tools.formats import PROBE_CALL

FEW = 32  # allowed tokens, up to which they are listed
# With free white space, a small model may write nothing else until its tokens run out.
JSON_STYLE = {"item_separator": ", ", "key_separator": ": ", "whitespace_flexible": False}
JSON_STYLE |= {"lenient": True, "coerce_one_of": True}
SEVERAL_TAGS = re.compile(r"<.*>.*<.*>", re.DOTALL)
HERMES = '<tool_call>{"name": "probe_name", "arguments": {"key_one": 0}}</tool_call>'


@dataclass(frozen=True)
class Vocabulary:
    """A tokenizer as plain data, which can be sent to another process."""

    as_json: str = field(repr=False)
    ends: tuple[int, ...]


class Grammar(Constraint):
    """For one reply. It remembers what it allowed at each place."""

    def __init__(self, lark: str, vocabulary: Vocabulary) -> None:
        self.lark, self.vocabulary = lark, vocabulary
        self._matcher = _compiled(lark, vocabulary).deep_copy()
        self._tokens: list[int] = []
        self._allowed = [self._next()]

    def __reduce__(self) -> tuple[Any, ...]:
        return Grammar, (self.lark, self.vocabulary)

    def allowed(self, written: Sequence[int]) -> Allowed:
        if written and written[-1] in self.vocabulary.ends:
            return []
        shared = min(len(written), len(self._tokens))
        if list(written[:shared]) != self._tokens[:shared]:
            self._matcher.reset()
            self._tokens, self._allowed = [], self._allowed[:1]
        for token in written[len(self._tokens) :]:
            self._matcher.consume_token(token)
            self._tokens.append(token)
            self._allowed.append(self._next())
        return self._allowed[len(written)]

    def _next(self) -> Allowed:
        """After an error, such as a schema that nothing can meet, only the end is allowed."""
        bits = self._matcher.compute_bitmask()
        if int.from_bytes(bits).bit_count() > FEW:
            return _one_copy(bits)
        # llguidance spells fixed text with ordinary tokens, though a model may have its own for it.
        own = [t for t in _added_texts(self.vocabulary) if self._matcher.validate_tokens([t])]
        return sorted({*as_list(bits), *own})


@dataclass(frozen=True)
class StopTexts:
    """Says whether the latest token completes one of these texts."""

    texts: tuple[str, ...]
    vocabulary: Vocabulary

    def __call__(self, written: Sequence[int]) -> bool:
        count = max(len(text.encode()) for text in self.texts) + 1  # a token is at least a byte
        latest = _decoder(self.vocabulary).decode(written[-count:], skip_special_tokens=False)
        return any(text in latest for text in self.texts)


def as_lark(wanted: ReplyFormat, template: Template, *, thinks: bool, has_begun: bool) -> str:
    """The grammar in llguidance's notation. `has_begun`: the template has opened the thinking."""
    added = {token.content: n for n, token in template.tokenizer.added_tokens_decoder.items()}
    added = {tag: number for tag, number in added.items() if not SEVERAL_TAGS.fullmatch(tag)}
    tags = re.compile(f"({'|'.join(map(re.escape, sorted(added, key=len)[::-1])) or '(?!)'})")

    def literal(text: str) -> str:
        """A tag that has a token of its own is written with that token."""
        pieces = filter(None, tags.split(text))
        return " ".join(f"<[{added[p]}]>" if p in added else json.dumps(p) for p in pieces)

    rules, kinds = [r"SPACE: /[ \n]{1,2}/", r"TEXT: /(?s:.*)/"], []
    if wanted.schema is not None:
        rules.append(f"answer: {_json(wanted.schema)}")
        kinds.append("answer")
    if wanted.tools:
        example = template.call_example if template.shows_tools else None
        before, _, after = (example or HERMES).partition(PROBE_CALL.name)
        arguments = re.search(r'\{"key_one.*?\d\}', after, re.DOTALL)
        for number, tool in enumerate(each["function"] for each in wanted.tools):
            name = literal(before + tool["name"])
            if arguments:
                between, closing = literal(after[: arguments.start()]), after[arguments.end() :]
                rules.append(f"arguments_{number}: {_json(_closed(tool.get('parameters')))}")
                rules.append(
                    f"call_{number}: {name} {between} arguments_{number} {literal(closing)}"
                )
            else:  # a format that is not JSON: the model goes on from the name as it likes
                rules.append(f"call_{number}: {name} (TEXT | {_any_tag(added, after)})*")
        rules.append(f"call: {' | '.join(f'call_{n}' for n in range(len(wanted.tools)))}")
        may_repeat = wanted.parallel and arguments and "</" in after[arguments.end() :]
        kinds.append("call (SPACE? call)*" if may_repeat else "call")
    if "</think>" in added:
        rules.append(f"thought: TEXT {literal('</think>')}")
    else:
        rules.append(r"thought[lazy]: /(?s:.*)<\/think>/")
    opening = "thought SPACE?" if has_begun else f"({literal('<think>')} thought SPACE?)?"
    return "\n".join([f"start: {opening * thinks} ({' | '.join(kinds)})", *rules])


def _any_tag(added: dict[str, int], text: str) -> str:
    return " | ".join(f"<[{number}]>" for tag, number in added.items() if tag in text) or "SPACE"


def vocabulary_of(tokenizer: Any, ends: Collection[int]) -> Vocabulary:
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise UserError("tool_choice, response_format and stop need a model with tokenizer.json.")
    return Vocabulary(tokenizer.backend_tokenizer.to_str(), tuple(ends))


def _json(schema: dict[str, Any]) -> str:
    return f"%json {json.dumps(schema | {'x-guidance': JSON_STYLE})}"


def _closed(parameters: Any) -> dict[str, Any]:
    """A tool takes no arguments but those that it lists."""
    given = parameters if isinstance(parameters, dict) else {}
    return {"type": "object", "additionalProperties": "properties" not in given, **given}


@functools.lru_cache(maxsize=256)
def _compiled(lark: str, vocabulary: Vocabulary) -> Any:
    from llguidance import LLMatcher

    matcher = LLMatcher(_tokenizer(vocabulary), LLMatcher.grammar_from_lark(lark), log_level=0)
    if matcher.is_error():
        cause = matcher.get_error().partition("\n")[0]
        raise UserError(f"A reply cannot be held to the request's schema: {cause:.300}")
    return matcher


@functools.lru_cache(maxsize=4)
def _tokenizer(vocabulary: Vocabulary) -> Any:
    from llguidance import LLTokenizer

    # It takes any added token from "<" to ">" for a control token. One with several tags is text.
    fields, splitter = json.loads(vocabulary.as_json), _decoder(vocabulary).pre_tokenizer
    if texts := [t for t in fields["added_tokens"] if SEVERAL_TAGS.fullmatch(t["content"])]:
        for token in fields["added_tokens"]:
            spelled = token["content"]
            if token in texts and splitter:
                spelled = "".join(piece for piece, _ in splitter.pre_tokenize_str(spelled))
            fields["model"]["vocab"][spelled] = token["id"]
        fields["added_tokens"] = [t for t in fields["added_tokens"] if t not in texts]
    return LLTokenizer(json.dumps(fields), eos_token=list(vocabulary.ends))


@functools.lru_cache(maxsize=4)
def _added_texts(vocabulary: Vocabulary) -> list[int]:
    added, is_tag = (
        _decoder(vocabulary).get_added_tokens_decoder(),
        _tokenizer(vocabulary).is_special_token,
    )
    return [
        number for number, token in added.items() if token.content.strip() and not is_tag(number)
    ]


@functools.lru_cache(maxsize=4)
def _decoder(vocabulary: Vocabulary) -> Any:
    from tokenizers import Tokenizer

    return Tokenizer.from_str(vocabulary.as_json)


@functools.lru_cache(maxsize=1024)
def _one_copy(bits: bytes) -> bytes:
    """Most tokens of a JSON text have the same mask."""
    return bits
