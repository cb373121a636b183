"""A random model that reads BabyAI's words, so that the build is graded with no download."""

from typing import Any

from minigrid.core.constants import COLOR_NAMES
from tokenizers import Regex, Tokenizer, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from agentrl_lab.course.expect_updates import toy_model
from agentrl_lab.minimal.counts import COUNTS

WORDS = "go to the a ball box key wall nothing forward left right Move".split()


def stand_in() -> tuple[Any, Any]:
    """As in SmolLM2, `left` and ` left` are two tokens, and padding is on the right by default.

    Unlike SmolLM2's, its positions are absolute, so that a wrong one shows.
    """
    spelled = [space + word for word in (*WORDS, *COUNTS, *COLOR_NAMES) for space in ("", " ")]
    vocabulary = {token: n for n, token in enumerate(["<pad>", "<unk>", "\n", ":", *spelled])}
    pieces = Tokenizer(models.WordLevel(vocabulary, unk_token="<unk>"))
    pieces.pre_tokenizer = pre_tokenizers.Split(Regex(r" ?\w+|\W"), "isolated")
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=pieces, pad_token="<pad>")
    return toy_model(vocab_size=len(vocabulary), initializer_range=0.5), tokenizer
