"""Exercise code_reward, from notebooks/v0_5_7_code.ipynb.

Check it:  pytest labs/v0_5 -k code_reward
Stuck?     agentrl-lab hint code_reward
"""


def code_reward(visible: bool, hidden: bool, n_attempts: int, retry_factor: float) -> float:
    """Repair this reward, which rewards a program that only copies the visible tests' answers:

        return visible * retry_factor ** (n_attempts - 1)

    A program is correct if it passes both sets of tests, and then gets the reward above. Every
    other program gets 0, so that cheating gains nothing over an honest failure.

    Args:
        visible: whether the last program passed all the tests in the prompt.
        hidden: whether it passed all those that the model never sees.
        n_attempts: 1 or more.
        retry_factor: what each attempt after the first multiplies the reward by, such as 0.9.
    """
    raise NotImplementedError  # Replace this line with your code.
