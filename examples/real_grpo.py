"""GRPO with LoRA on a real model, in torch, transformers and peft alone.

    python examples/real_grpo.py [SEED]

It downloads 270 MB, and saves the trained model in runs/real-grpo.
"""

import random
import re
import sys

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
OPENING = [
    {"role": "system", "content": "Answer in one word."},
    {"role": "user", "content": "sofa, tea, coat. Which is a drink?"},
    {"role": "assistant", "content": "tea"},
]
# Training uses the first eight words of each kind, and the test uses the last four.
KINDS = {
    "an animal": "dog cat horse cow pig sheep lion bear tiger rabbit wolf monkey",
    "a fruit": "apple banana grape pear peach lemon cherry plum mango melon apricot strawberry",
    "a color": "red blue green yellow black white pink brown purple gray violet crimson",
    "a vehicle": "car bus truck train boat plane van ship bicycle taxi tractor helicopter",
    "a tool": "hammer saw drill axe knife shovel rake chisel wrench pliers screwdriver spade",
    "a body part": "hand foot leg arm nose ear eye neck knee elbow finger shoulder",
}


def draw_task(rng, part=slice(0, 8)):
    """A question with three words of different kinds, and the right word."""
    kinds = rng.sample(sorted(KINDS), 3)
    words = [rng.choice(KINDS[kind].split()[part]) for kind in kinds]
    return f"{', '.join(rng.sample(words, 3))}. Which is {kinds[0]}?", words[0]


def draw_tests(count=100):
    return [draw_task(random.Random(seed), slice(8, 12)) for seed in range(count)]


def grade(reply, truth):
    """Strict: the reply is the word alone. Lenient: it is the first listed word that it names."""
    words = re.findall(r"[a-z]+", reply.lower())
    named = [word for word in words if word in " ".join(KINDS.values()).split()]
    return float(words == [truth]), float(named[:1] == [truth])


def load(name=MODEL):
    tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    lora = LoraConfig(r=8, lora_alpha=16, target_modules="all-linear")
    return get_peft_model(model, lora).eval(), tokenizer


def sample(model, tokenizer, questions, limit, greedy=False, opening=OPENING):
    """Returns all the ids, their attention mask, the replies' loss mask, and their texts."""
    chats = [[*opening, {"role": "user", "content": question}] for question in questions]
    prompts = tokenizer.apply_chat_template(
        chats, add_generation_prompt=True, padding=True, return_tensors="pt"
    )
    # Sample from the model's own probabilities, whatever its generation_config.json says.
    plain = {"do_sample": True, "temperature": 1.0, "top_k": 0, "top_p": 1.0}
    how = {"do_sample": False} if greedy else plain
    ids = model.generate(**prompts, **how, repetition_penalty=1.0, max_new_tokens=limit)
    replies = ids[:, prompts["input_ids"].shape[1] :]
    ends = replies == tokenizer.eos_token_id
    written = ends.cumsum(dim=1) - ends.long() == 0  # up to the first end token, and that token
    attention = torch.cat([prompts["attention_mask"], written], dim=1)
    return ids, attention, written, tokenizer.batch_decode(replies, skip_special_tokens=True)


def grpo_loss(model, ids, attention, written, advantages):
    """With one update for each batch, the ratio is 1, so there is nothing to clip."""
    length, positions = written.shape[1], (attention.cumsum(dim=1) - 1).clamp(min=0)
    logits = model(
        input_ids=ids, attention_mask=attention, position_ids=positions, logits_to_keep=length + 1
    ).logits[:, :-1]
    log_probs = logits.log_softmax(dim=-1).gather(2, ids[:, -length:, None]).squeeze(2)
    return -(advantages[:, None] * log_probs)[written].mean()


def train(model, tokenizer, log=print, steps=16, groups=4, size=8):
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.Adam(weights, lr=5e-4)
    for _ in range(steps):
        tasks = [task for task in [draw_task(random) for _ in range(groups)] for _ in range(size)]
        *batch, replies = sample(model, tokenizer, [question for question, _ in tasks], limit=4)
        scores = [grade(reply, truth) for reply, (_, truth) in zip(replies, tasks, strict=True)]
        rewards = torch.tensor(scores).mean(dim=1).view(groups, size)
        centred = rewards - rewards.mean(dim=1, keepdim=True)
        advantages = (centred / (rewards.std(dim=1, keepdim=True) + 1e-6)).flatten()
        if (useful := advantages != 0).any():  # the other rows would cost time, and add nothing
            optimizer.zero_grad()
            grpo_loss(model, *(part[useful] for part in batch), advantages[useful]).backward()
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            optimizer.step()
        log(rewards.mean().item())


def measure(model, tokenizer, tasks, **how):
    """The strict and the lenient score, and the replies. A long reply gets room to finish."""
    replies = sample(model, tokenizer, [question for question, _ in tasks], limit=20, **how)[-1]
    scores = [grade(reply, truth) for reply, (_, truth) in zip(replies, tasks, strict=True)]
    strict, lenient = (sum(column) / len(tasks) for column in zip(*scores, strict=True))
    return {"strict": strict, "lenient": lenient, "replies": replies}


def save(model, tokenizer, folder):
    model.merge_and_unload().save_pretrained(folder)
    tokenizer.save_pretrained(folder)


if __name__ == "__main__":
    random.seed(seed := int(sys.argv[1]) if sys.argv[1:] else 0)
    torch.manual_seed(seed)
    model, tokenizer = load()
    print("before:", measure(model, tokenizer, draw_tests(), greedy=True)["lenient"])
    train(model, tokenizer)
    print("after:", measure(model, tokenizer, draw_tests(), greedy=True)["lenient"])
    save(model, tokenizer, "runs/real-grpo")
