"""Graded tests for the GRPO build. Each takes one of your stages as its argument."""

import copy

import torch
from transformers import GPT2Config, GPT2LMHeadModel

from agentrl_lab.course.builds import pretrained
from agentrl_lab.course.expect import expect, require
from agentrl_lab.course.expect_updates import (
    Recorder,
    expect_short_run,
    expect_to_learn,
    toy_log_probs,
    toy_model,
)
from agentrl_lab.course.grading import Mistake, trains

# The first row has two replies, with a token between them that the model only read.
ROWS = [
    ([3, 5, 0, 7, 2, 9, 4], [False, False, True, True, False, True, True]),
    ([6, 8, 1], [False, False, True]),
    ([6, 8, 12, 10], [False, False, True, True]),
]
ADVANTAGES = torch.tensor([1.0, -1.5, 0.5])
TINY_END = 2


def template(opening, closing, end):
    """A chat template that adds a system prompt of its own, as most real ones do."""
    return (
        "{% set default = [{'role': 'system', 'content': 'Be kind.'}] %}"
        "{% for m in (messages if messages[0].role == 'system' else default + messages) %}"
        f"{{{{ '{opening}' + m.role + '{closing}' + m.content + '{end}\\n' }}}}"
        "{% endfor %}"
        f"{{% if add_generation_prompt %}}{{{{ '{opening}assistant{closing}' }}}}{{% endif %}}"
    )


def babbler(tokenizer):
    """A random model that often writes its end token, and also that of the tiny model."""
    torch.manual_seed(0)
    sizes = {"vocab_size": len(tokenizer), "n_embd": 8, "n_layer": 1, "n_head": 1}
    ends = {"bos_token_id": None, "eos_token_id": tokenizer.eos_token_id}
    model = GPT2LMHeadModel(GPT2Config(**sizes, **ends)).eval()
    bias = torch.zeros(len(tokenizer))
    bias[[tokenizer.eos_token_id, TINY_END]] = torch.tensor(len(tokenizer) / 4).log()
    model.lm_head.bias = torch.nn.Parameter(bias)
    return model


def check_groups(sample_groups, model, tokenizer):
    torch.manual_seed(0)
    tasks, end = [("What is 47 + 38?", "85"), ("Tell me a story.", "none")], tokenizer.eos_token_id

    def reward(text, truth):
        return len(text) + 1000 * len(truth)

    rows, rewards = sample_groups(model, tokenizer, tasks, reward, 4)
    expect([len(rows), len(rewards)], [8, 8], "the numbers of rows and rewards of 2 groups of 4")
    for number, ((ids, written), paid) in enumerate(zip(rows, rewards, strict=True)):
        question, truth = tasks[number // 4]
        chat = [{"role": "user", "content": question}]
        prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
        if question not in tokenizer.decode(ids):
            raise Mistake("Put all the rows of the first task first, each with its prompt.")
        if "system" in tokenizer.decode(prompt) and "system" not in tokenizer.decode(ids):
            raise Mistake("This model's template adds a system prompt. Use apply_chat_template.")
        require(ids[: len(prompt)] == prompt, "Use the chat template, with its generation prompt.")
        reply = ids[len(prompt) :]
        if any(written[: len(prompt)]):
            raise Mistake("You marked the prompt as written, which puts a loss on it.")
        if reply[-1:] == [end] == [tokenizer.pad_token_id] and not written[-1]:
            raise Mistake("This model's end token is also its padding token. Mark it as written.")
        if reply[-1:] == [TINY_END] != [end] and len(reply) < 56:
            raise Mistake("This model has another end token. Use tokenizer.eos_token_id.")
        require(written[len(prompt) :] == [True] * len(reply), "Mark every token of the reply.")
        whole = end not in reply[:-1] and (reply[-1:] == [end] or len(reply) == 56)
        require(whole, "A reply ends with its end token, or after 56 tokens.")
        mistakes = {
            "You gave `reward` the special tokens too.": reward(tokenizer.decode(reply), truth),
            "You gave `reward` the prompt too.": reward(
                tokenizer.decode(ids, skip_special_tokens=True), truth
            ),
        }
        want = reward(tokenizer.decode(reply, skip_special_tokens=True), truth)
        expect(paid, want, f"the reward of row {number}", mistakes)
    if len({tuple(ids) for ids, _ in rows}) == 2:
        raise Mistake("A group's replies are all equal. Sample each one, at temperature 1.")
    return rows


def check_a_real_template(sample_groups, tokenizer):
    model, ranks = babbler(tokenizer), []
    for ids, written in check_groups(sample_groups, model, tokenizer):
        logits = model(torch.tensor([ids])).logits[0]
        ranks += [
            (logits[t - 1] > logits[t - 1, ids[t]]).sum() for t in range(len(ids)) if written[t]
        ]
    if max(ranks) < 50:
        raise Mistake("You sample only the 50 likeliest tokens. model.generate needs top_k=0.")


def test_groups_of_replies(sample_groups):
    check_groups(sample_groups, *pretrained())


def test_a_template_in_the_style_of_smollm2(sample_groups):
    tokenizer = copy.deepcopy(pretrained()[1])
    tokenizer.chat_template = template("<|im_start|>", "\\n", "<|im_end|>")
    tokenizer.pad_token = tokenizer.eos_token
    check_a_real_template(sample_groups, tokenizer)


def test_a_template_in_the_style_of_granite(sample_groups):
    """The tiny model's end token only closes a role's name here, and another ends the turn."""
    tokenizer = copy.deepcopy(pretrained()[1])
    tokenizer.chat_template = template("<|im_start|>", "<|im_end|>", "<|endoftext|>")
    tokenizer.eos_token, tokenizer.pad_token = "<|endoftext|>", "<think>"
    check_a_real_template(sample_groups, tokenizer)


def test_each_group_has_its_own_baseline(row_advantages):
    rewards = torch.tensor([1.0, 0, 0, 2, 2, 2])
    groups, columns = rewards.view(2, 3), rewards.view(3, 2)
    want = torch.tensor([2, -1, -1, 0, 0, 0]) / 3**0.5
    mistakes = {
        "Your baseline mixes the groups. Compare a reply with its own group only.": (
            (rewards - rewards.mean()) / rewards.std()
        ),
        "You made `size` groups. Make groups of `size` rows.": (
            (columns - columns.mean(1, True)) / (columns.std(1, keepdim=True) + 1e-8)
        ).flatten(),
        "You did not divide by the group's deviation.": (groups - groups.mean(1, True)).flatten(),
        "Your sign is flipped.": -want,
        "Return one flat tensor.": want.view(2, 3),
    }
    got = row_advantages(rewards.tolist(), 3)
    expect(got, want, "the rewards 1 0 0 2 2 2 in groups of 3", mistakes, atol=1e-3)
    require(isinstance(got, torch.Tensor), "Return a tensor.")


def check_update(grpo_update, epochs):
    model = toy_model()
    start, optimizer = copy.deepcopy(model), Recorder(model, lr=0.02)

    def loss(rows=ROWS, shift=1, clip=(0.2, 0.2), old=None, by_row=False):
        def of(model):
            kept = []
            for (ids, mask), advantage in zip(rows, ADVANTAGES, strict=True):
                new = toy_log_probs(model, ids, shift)
                before = old(new) if old else toy_log_probs(start, ids, shift).detach()
                ratio = (new - before).exp()
                clipped = ratio.clamp(1 - clip[0], 1 + clip[1])
                gain = torch.minimum(ratio * advantage, clipped * advantage)[torch.tensor(mask[1:])]
                kept.append(gain.mean()[None] if by_row else gain)
            return -torch.cat(kept).mean()

        return of

    mistakes = {
        "Your logits are off by one. Those at position t predict token t + 1.": loss(shift=0),
        "Your mask is off by one. Shift it as you shift the ids.": loss(
            [([*ids, 0][:7], [False, *mask][:7]) for ids, mask in ROWS]
        ),
        "Your loss includes the prompt.": loss([(ids, [True] * len(ids)) for ids, _ in ROWS]),
        "Your loss includes the padding.": loss(
            [(ids + [0] * (7 - len(ids)), mask + [True] * (7 - len(ids))) for ids, mask in ROWS]
        ),
        "Your loss includes the prompt and the padding.": loss(
            [(ids + [0] * (7 - len(ids)), [True] * 7) for ids, _ in ROWS]
        ),
        "You took a mean for each row first. Take one mean over all tokens.": loss(by_row=True),
        "The gradient is 0. Does it flow through the old log-probabilities too? Detach them.": loss(
            old=torch.clone
        ),
        "You renewed the old log-probabilities in each epoch. Keep the first.": loss(
            old=torch.detach
        ),
        "You gave 0.8 and 1.2 as the clip. Both are distances from 1, so give 0.2 and 0.2.": loss(
            clip=(0.8, 1.2)
        ),
        "You did not clip the ratio.": loss(clip=(1e9, 1e9)),
    }
    grpo_update(model, optimizer, ROWS, ADVANTAGES.clone(), epochs)
    optimizer.expect(epochs, loss(), mistakes)


def test_one_epoch(grpo_update):
    check_update(grpo_update, 1)


def test_three_epochs(grpo_update):
    check_update(grpo_update, 3)


def test_two_steps(train_grpo):
    first, _ = expect_short_run(train_grpo, "train_grpo")
    require(0.05 < first < 0.95, f"The first mean reward is near 0.5. You logged {first:.3g}.")


@trains
def test_it_learns_sums(train_grpo):
    expect_to_learn(train_grpo, "train_grpo")
