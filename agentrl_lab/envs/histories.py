"""Does a request go on from the one before it, or has the agent changed its history?"""

from agentrl_lab.exercise import exercise
from agentrl_lab.messages import Message
from agentrl_lab.tools.reading import split_calls


@exercise("v0_7")
def same_reply(sampled: str, sent_back: str) -> bool:
    """Whether a client has sent back the reply that the model wrote.

    A client parses a call's JSON and writes it again, so its spacing and its order of keys may
    change. That is still the same reply. `split_calls(reply)` returns the text before the
    tool calls, and a list of the calls, which `==` compares as data. Ignore white space at that
    text's start and end.
    """
    (words, calls), (other_words, other_calls) = split_calls(sampled), split_calls(sent_back)
    return words.strip() == other_words.strip() and calls == other_calls


@exercise("v0_7")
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
