"""Exercise continuation, from notebooks/v0_7_6_own_agent.ipynb.

Check it:  pytest labs/v0_7 -k continuation
Stuck?     agentrl-lab hint continuation
"""

from agentrl_lab.envs.histories import same_reply
from agentrl_lab.messages import Message


def continuation(
    earlier: list[Message], reply: str, request: list[Message]
) -> list[Message] | None:
    """The messages that a request adds to a conversation, or None if it does not only add.

    It only adds if it holds exactly the earlier messages, then an assistant message whose content
    is the reply according to `same_reply`, and then at least one more message. Tool calls
    are already written into each message's content as text.

    Args:
        earlier: the messages of the request before this one.
        reply: what the model wrote to that request.
        request: the messages of this one. Change neither list.

    Returns:
        The messages after the reply.
    """
    count = len(earlier)
    if len(request) < count + 2 or request[:count] != earlier:
        return None
    sent_back = request[count]
    is_reply = sent_back["role"] == "assistant" and same_reply(reply, sent_back["content"])
    return request[count + 1 :] if is_reply else None
