"""Exercise next_context, from notebooks/v0_5_6_context.ipynb.

Check it:  pytest labs/v0_5 -k next_context
Stuck?     agentrl-lab hint next_context
"""

from agentrl_lab.envs.context import ContextSettings, Exchange
from agentrl_lab.messages import Message


def next_context(
    opening: list[Message], exchanges: list[Exchange], notes: str | None, settings: ContextSettings
) -> tuple[str, list[Message]]:
    """Decide what the agent reads next. Return a kind of move, and one flat list of messages.

    The first rule that applies decides. A setting of 0 switches its rule off.

    1. The agent has just written `notes`: "replace" the context with the opening and the latest
       exchange. Add "\\nNotes: " and the notes to the content of the opening's last message, and
       keep its other keys. Some chat templates refuse two user messages in a row.
    2. There are more exchanges than `settings.window`: "replace" the context with the opening and
       that many of the latest exchanges.
    3. There are more exchanges than `settings.notes_every`: "ask" for notes, with one message,
       `{"role": "user", "content": settings.notes_prompt}`.
    4. Otherwise "append" the latest exchange, without the reply, which the context already holds.

    Args:
        opening: the messages before the first reply, which state the task. Change no input, or
            the next context would hold the old notes too.
        exchanges: at least one: all since the context began or was replaced by notes. Each is a
            list of the agent's reply and all that answered it. Writing notes is no exchange.
        notes: None unless they have just been written. They may be empty.
    """
    if notes is not None:
        *earlier, last = opening
        noted: Message = {**last, "content": f"{last['content']}\nNotes: {notes}"}
        return "replace", [*earlier, noted, *exchanges[-1]]
    if 0 < settings.window < len(exchanges):
        kept = exchanges[-settings.window :]
        return "replace", [*opening, *(message for exchange in kept for message in exchange)]
    if 0 < settings.notes_every < len(exchanges):
        return "ask", [{"role": "user", "content": settings.notes_prompt}]
    return "append", exchanges[-1][1:]
