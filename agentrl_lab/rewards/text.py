"""Rewards for answers that are words: SQuAD's exact match and F1 (Rajpurkar et al., 2016).

Chinese has no spaces, so each character counts as a word, as in CMRC 2018 and MLQA.
"""

import unicodedata
from collections import Counter

import regex

from agentrl_lab.data.accepted import accepted_answers
from agentrl_lab.rewards.markers import final_text, last_answer, states_verbatim
from agentrl_lab.rewards.protocol import Attempt
from agentrl_lab.rewards.registry import register_reward
from agentrl_lab.tools.search import UNSPACED

ARTICLES = {"a", "an", "the"}
# Unlike SQuAD's script, this keeps what makes 3.5 differ from 35, and -4 from 4.
PUNCTUATION = regex.compile(r"(?!(?<=\d)[./]\d|(?<!\w)-\d)[\p{P}$+<=>^`|~]")
WORD = regex.compile(rf"{UNSPACED}\p{{M}}*|(?:(?!{UNSPACED})\S)+")


def normalised(text: str) -> list[str]:
    """The words, without case, punctuation or articles."""
    text = unicodedata.normalize("NFKC", text).casefold()
    words = WORD.findall(PUNCTUATION.sub("", text))
    # Or else the answers "A" and "?" would both be nothing, and so equal.
    return [word for word in words if word not in ARTICLES] or words or text.split()


def word_f1(stated: list[str], truth: list[str]) -> float:
    """The harmonic mean of precision and recall, over words in any order."""
    shared = (Counter(stated) & Counter(truth)).total()
    return 2 * shared / (len(stated) + len(truth)) if shared else 0.0


def text_scores(response: str, truth: str) -> dict[str, float]:
    """The best over the accepted answers. With no answer marker, the whole reply is the answer."""
    answers = accepted_answers(truth)
    if any(states_verbatim(response, answer) for answer in (*answers, truth)):
        return {"accuracy": 1.0, "f1": 1.0}
    stated = normalised(last_answer(response) or final_text(response))
    truths = [words for answer in answers if (words := normalised(answer))]
    best = max((word_f1(stated, words) for words in truths), default=0.0)
    return {"accuracy": float(stated in truths), "f1": best}


@register_reward
def em(attempt: Attempt) -> dict[str, float]:
    """1 if the answer's words are those of an accepted answer."""
    scores = _scores(attempt)
    return scores | {"reward": scores["accuracy"]}


@register_reward
def f1(attempt: Attempt) -> dict[str, float]:
    """From 0 to 1, by the words that the answer shares with an accepted one."""
    scores = _scores(attempt)
    return scores | {"reward": scores["f1"]}


def _scores(attempt: Attempt) -> dict[str, float]:
    return text_scores(attempt.response if attempt.finished else "", attempt.task.ground_truth)
