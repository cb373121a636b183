import json
import shutil

import pytest
import torch

from agentrl_lab.data.values import as_chat
from agentrl_lab.lm.loading import TINY, load_policy
from agentrl_lab.lm.tool_text import results_as_user, with_tools_described
from agentrl_lab.tools import calculator


@pytest.fixture
def source(tmp_path):
    """A model in the layout of an older transformers, published in bfloat16."""
    folder = shutil.copytree(TINY, tmp_path / "source")
    config = json.loads((folder / "config.json").read_bytes())
    config = {k: v for k, v in config.items() if k != "dtype"} | {"torch_dtype": "bfloat16"}
    (folder / "config.json").write_text(json.dumps(config), encoding="utf-8")
    with (folder / "tokenizer_config.json").open("a", encoding="utf-8") as file:
        file.write("\n\n")
    return folder


@pytest.mark.parametrize("rank", [0, 2])
def test_files_that_training_did_not_change_stay_as_they_were(source, tmp_path, rank):
    policy = load_policy(str(source))
    if rank:
        policy.add_lora(rank)
    for saved in tmp_path / "once", tmp_path / "twice":
        policy.save(saved)
        for name in "tokenizer.json", "tokenizer_config.json":
            assert (saved / name).read_bytes() == (source / name).read_bytes()
        before, after = (
            json.loads((each / "config.json").read_bytes()) for each in (source, saved)
        )
        assert after == before | {"torch_dtype": "float32"}
        assert type(policy.model).from_pretrained(saved).dtype == torch.float32


def test_what_was_changed_is_saved_anew(source, tmp_path):
    policy = load_policy(str(source))
    policy.chat.tokenizer.add_tokens(["<new>"])
    policy.model.resize_token_embeddings(policy.model.config.vocab_size + 8, mean_resizing=False)
    policy.save(tmp_path / "saved")
    saved = load_policy(str(tmp_path / "saved"))
    assert saved.model.config.vocab_size == policy.model.config.vocab_size
    assert "<new>" in saved.chat.tokenizer.get_vocab()


def test_a_template_that_knows_no_tools_is_saved_with_one_that_shows_them_as_in_training(source):
    plain = (
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    )
    (source / "chat_template.jinja").write_text(plain, encoding="utf-8")
    (policy := load_policy(str(source))).save(source / "saved")
    template = (source / "saved" / "tools.jinja").read_text(encoding="utf-8")
    call = {"function": {"name": "calculator", "arguments": {"expression": "一+1"}}}
    chat = [{"role": "user", "content": "Hi"}, {"role": "assistant", "tool_calls": [call, call]}]
    chat += [{"role": "tool", "content": text} for text in "12"]
    for messages in chat, [{"role": "system", "content": "Be brief."}, *chat]:
        rendered = policy.chat.tokenizer.apply_chat_template(
            messages, [calculator.schema], chat_template=template, tokenize=False
        )
        as_trained = results_as_user(with_tools_described(as_chat(messages), [calculator.schema]))
        assert rendered == policy.chat.template.render(as_trained)
