"""Find the last answer that a reply states."""

import re
from collections import deque

from agentrl_lab.rewards.plain import clean

# An answer is short. Looking no further than this after a marker keeps grading linear in time.
LONGEST_ANSWER = 400
MARKERS_KEPT = 16
STAND_IN = "\ue000"  # a character of no script

MARKER = re.compile(
    r"""
      (?P<box> \\ (?:boxed|fbox) \s? \{ )
    | (?P<tag> <answer> )
    | (?<![a-z]) (?: answer | (?:correct|right|best)\ (?:option|choice) ) [*_"}]{0,2}
      (?: \ ?[:：=] \}?
        | (?: \ to\ th(?:e|is)\ (?:question|problem) )? \ (?: is | (?:would|will|should|must)\ be )
          \b (?! \ (?:correct|consistent|reasonable|verified|confirmed) \b ) [*_]{0,2} :? )
    | (?:答案|正确的?选项|最终结果) [*\ ]{0,3} (?: (?:应该?|就)? [是为选] [*\ ]{0,3} [:：]?
                                              | [:：】] )
    | ^ [*\ ]{0,3} 答 [:：] | (?:故|所以|因此|应) 选择? [:：]?
    | ^ [\#*\ ]{0,8} (?:final\ )? answer [*\ \r]{0,4} $
    | (?P<hashes> (?<!\#) \#{4} (?!\#) )
    | ^ (?-i:A): (?= [^\n]{0,400} \Z )
    """,
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
# `####` also starts a Markdown heading: a title, with more text below it.
HEADING = re.compile(r" [* ]*(?:\d+\. )?[* ]*[A-Za-z]{2}.*\n\s*\S")
# What stands before a marker that states nothing, as in "We check our answer: 6 + 1 = 7".
CHECKING = re.compile(
    r"(?:\b(?:check|verify|test|confirm)(?:ing)? (?:the|our|my|this|that|your) "
    r"|[检验][查验证算](?:一下)?)\**\Z",
    re.IGNORECASE,
)
END_OF_ANSWER = re.compile(r"###|</\w+>|<\|\w+\|>|。|(?<!\.)(?<!\b(?:Mr|Ms|Dr))(?<!Mrs)[.!]\**\s")

GLUE = r"(?:[\s$*,.(]|\\[()\[\], ]|\\q?quad|\\text\{)*"  # what may lie between candidates
OR_FOLLOWS = re.compile(
    rf"{GLUE}，?(?:or\b|或|还是|也(?:可能|许)"
    r"|(?:maybe|perhaps|possibly)(?:[ a-z']{0,9}\W*\d|\W+(?-i:[A-J])\b))",
    re.IGNORECASE,
)
OR_PRECEDES = re.compile(rf"(?:\bor\b(?: the)?|或者?是?|还是)\}}?{GLUE}\Z", re.IGNORECASE)
# Doubt or denial just before a marker, as in "Perhaps \boxed{4}".
HEDGE_PRECEDES = re.compile(
    r"(?:\b(?:not|maybe|perhaps|possibly|(?:might|may|could) be)\b(?: the| it is| it's)?(?: final)?"
    rf"|不是|(?:可能|也许|或许)[是的为]?)\}}?{GLUE}\Z",
    re.IGNORECASE,
)
CLOSED = re.compile(r"([^#\n]*[^#\s][^#\n]*)###(?= *(?:\r?\n|$))")
# A full stop ends an answer, but not a list of them, as in "B. C. D." or "B. stone C. foam".
LONE = r"(?:\(?[A-J]\)?|-?\d[\d,]*(?:\.\d+)?)"
NEXT_CANDIDATE = re.compile(rf"\s*({LONE})(?:[.,。]? *(?:$|\n|###)|[.,。] *{LONE}(?![\w]| [a-z]))")
NEXT_OPTION = re.compile(r"(?:.* )?\(?([A-J])[.)] \w")
LISTED = re.compile(rf"{GLUE}(?:and\b ?\}}?{GLUE})?")


def last_answer(response: str) -> str:
    """The text after the last answer marker. It is empty if there is none, or if it is hedged."""
    response = final_text(response)
    markers = list(deque(MARKER.finditer(response), maxlen=MARKERS_KEPT))
    markers = [m for m in markers if not CHECKING.search(_before(m))]
    markers = [m for m in markers if not _is_heading(m)] or markers
    while markers:
        marker = markers.pop()
        stated, rest = _read(marker)
        if not stated and marker["hashes"]:
            continue  # a last `####` just closes the answer before it
        is_hedged = OR_FOLLOWS.match(rest) or HEDGE_PRECEDES.search(_before(marker))
        is_listed = _lists_another(stated, rest) or (
            markers and _are_candidates(markers[-1], marker)
        )
        if is_hedged or is_listed:
            return ""
        return stated
    return ""


def states_verbatim(response: str, truth: str) -> bool:
    """Whether the answer is the truth word for word, even one that looks like a hedge."""
    text, truth = final_text(response), truth.strip()
    if not truth or text == truth:
        return bool(truth)
    end = len(text)
    for _ in range(MARKERS_KEPT):
        if (start := text.rfind(truth, 0, end)) < 0:
            break
        around = text[:start], text[start + len(truth) :]
        stated = last_answer(STAND_IN.join(part.replace(STAND_IN, "?") for part in around))
        if stated.strip(" *").removesuffix(".") == STAND_IN:
            return True
        end = start + len(truth) - 1
    return False


def bare_answer(response: str) -> str:
    """The whole reply, if it is short enough to be an answer and has no marker."""
    response = final_text(response)
    return "" if len(response) > LONGEST_ANSWER or MARKER.search(response) else response


def final_text(response: str) -> str:
    """Without thinking, which may also start again later in a reply, and may never end."""
    return response.rpartition("</think>")[2].partition("<think>")[0].strip()


def _lists_another(stated: str, rest: str) -> bool:
    another = NEXT_CANDIDATE.match(rest) or (len(stated) == 1 and NEXT_OPTION.match(rest))
    return bool(another and another[1] not in stated)


def _is_heading(marker: re.Match[str]) -> bool:
    return bool(marker["hashes"] and HEADING.match(_window(marker)))


def _before(marker: re.Match[str]) -> str:
    """The end of the sentence so far."""
    text = marker.string[max(0, marker.start() - 40) : marker.start()]
    return re.split(r"[.!?。]\s|\n", text)[-1]


def _window(marker: re.Match[str]) -> str:
    return marker.string[marker.end() : marker.end() + LONGEST_ANSWER]


def _read(marker: re.Match[str]) -> tuple[str, str]:
    """The answer after a marker, and the text that follows it. An unfinished answer is empty."""
    text = _window(marker)
    if marker["box"]:
        depth = 1
        for position, character in enumerate(text):
            depth += {"{": 1, "}": -1}.get(character, 0)
            if depth == 0:
                return text[:position], text[position + 1 :]
    elif marker["tag"]:
        if closing := re.search(r"</answer>", text, re.IGNORECASE):
            return text[: closing.start()], text[closing.end() :]
    elif closed := CLOSED.match(text):
        return closed[1].strip(), text[closed.end() :]
    else:
        # A line that runs past the window stays unfinished: its end could hold a second candidate.
        text += "\n" if len(text) < LONGEST_ANSWER else ""
        # The answer may start on a later line, below a line of formatting such as `$$`.
        for line in re.finditer(r".*\n", text):
            end = END_OF_ANSWER.search(text, line.start(), line.end())
            stated = text[line.start() : end.start() if end else line.end()].strip()
            if line.start():  # only on a line of its own is > a quotation, and not "greater than"
                stated = stated.removeprefix("> ")
            if clean(stated) and not re.fullmatch(r"```\w*", stated):
                rest = text[end.end() if end else line.end() :]
                rest = "\n" * text[: len(text) - len(rest)].endswith("\n") + rest
                bullets = re.match(r"[-*•] ", stated) and re.match(r"\s*[-*•] ", rest)
                return "" if bullets else stated, rest
    return "", ""


def _are_candidates(earlier: re.Match[str], last: re.Match[str]) -> bool:
    r"""Whether two markers share one statement, as in `\boxed{3} or \boxed{4}`."""
    between = last.string[earlier.end() : last.start()]
    if len(between) > LONGEST_ANSWER:
        return False
    if OR_PRECEDES.search(between):
        return True
    if not (earlier["box"] and last["box"]):
        return False
    first = _read(earlier)[0]
    gap = between[len(first) + 1 :]
    return first != _read(last)[0] and "\n" not in gap and bool(LISTED.fullmatch(gap))
