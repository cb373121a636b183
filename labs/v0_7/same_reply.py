"""Exercise same_reply, from notebooks/v0_7_6_own_agent.ipynb.

Check it:  pytest labs/v0_7 -k same_reply
Stuck?     agentrl-lab hint same_reply
"""

from agentrl_lab.tools.reading import split_calls


def same_reply(sampled: str, sent_back: str) -> bool:
    """Whether a client has sent back the reply that the model wrote.

    A client parses a call's JSON and writes it again, so its spacing and its order of keys may
    change. That is still the same reply. `split_calls(reply)` returns the text before the
    tool calls, and a list of the calls, which `==` compares as data. Ignore white space at that
    text's start and end.
    """
    raise NotImplementedError  # Replace this line with your code.
