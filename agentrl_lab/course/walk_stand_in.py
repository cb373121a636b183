"""A random model that reads BabyAI's words, so that the build is graded with no download."""

from typing import Any

import torch
from minigrid.core.constants import COLOR_NAMES
from tokenizers import Regex, Tokenizer, models, pre_tokenizers
from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast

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
    sizes = {"vocab_size": len(vocabulary), "n_embd": 16, "n_layer": 1, "n_head": 2}
    dropout = dict.fromkeys(["resid_pdrop", "embd_pdrop", "attn_pdrop"], 0.0)
    rest = {"n_positions": 64, "initializer_range": 0.5, "bos_token_id": None, "eos_token_id": None}
    torch.manual_seed(0)
    return GPT2LMHeadModel(GPT2Config.from_dict(sizes | dropout | rest)).eval(), tokenizer
