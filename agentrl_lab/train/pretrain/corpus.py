"""The mix of documents in one pretraining step."""

import random
from collections.abc import Iterator

from agentrl_lab.lm.chat import Chat
from agentrl_lab.train.pretrain import problems, prose

DIALOGUES_PER_STEP = {problems.addition: 10, problems.word_problem: 7, problems.look_up: 2}
TEXTS_PER_STEP = {prose.worksheet: 10, prose.story: 3, prose.werewolf_game: 1}

# Token ids, and which of them the model learns to write.
Document = tuple[list[int], list[bool]]


def documents(rng: random.Random, chat: Chat, careful_share: float) -> list[Document]:
    """One step's documents. `careful_share` of the chats show their work or use their tool."""
    drawn = []
    for write_dialogue, count in DIALOGUES_PER_STEP.items():
        for _ in range(count):
            dialogue = write_dialogue(rng, rng.random() < careful_share)
            tools = [{"name": name} for name in dialogue.tools]
            drawn.append(chat.conversation(dialogue.messages, tools))
    for write_text, count in TEXTS_PER_STEP.items():
        for _ in range(count):
            ids = [*chat.plain(write_text(rng)), chat.end_of_turn]
            drawn.append((ids, [False] + [True] * (len(ids) - 1)))
    return drawn


def sample_text(rng: random.Random) -> Iterator[str]:
    """Enough of the corpus for the tokenizer to meet every word."""
    for _ in range(2000):
        yield from (write_text(rng) for write_text in TEXTS_PER_STEP)
        for write_dialogue in DIALOGUES_PER_STEP:
            dialogue = write_dialogue(rng, True)
            yield " ".join(["system\nTools:", *dialogue.tools])
            yield from (f"{m['role']}\n{m['content']}" for m in dialogue.messages)
