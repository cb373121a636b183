"""From a judge's verdicts to a reward, and how far the judge can be trusted."""

from torch import Tensor

from agentrl_lab.exercise import exercise


@exercise("v0_7")
def yes_probability(logits: Tensor, yes: int, no: int) -> Tensor:
    """The judge's probability of the token `yes`, given that it writes `yes` or `no`.

    It must stay accurate even where the judge gives both a probability that rounds to 0.

    Args:
        logits: (questions, vocabulary), for the first token of the judge's reply. Leave them
            unchanged.

    Returns:
        (questions,).
    """
    return (logits[:, yes] - logits[:, no]).sigmoid()


@exercise("v0_7")
def rubric_reward(verdicts: list[bool], weights: list[float]) -> float:
    """The weight of the criteria that are met, as a share of the most that a reply could earn.

    A negative weight marks a fault, such as "Does the reply boast?". The best reply meets every
    criterion with a positive weight and no other. It gets 1. A result below 0 is kept.

    Args:
        verdicts: the judge's answer to each criterion.
        weights: one for each. At least one is above 0. Leave both lists unchanged.
    """
    earned = sum(weight for met, weight in zip(verdicts, weights, strict=True) if met)
    return earned / sum(weight for weight in weights if weight > 0)


@exercise("v0_7")
def cohens_kappa(verdicts: list[bool], truths: list[bool]) -> float:
    """Agreement beyond chance: (observed - chance) / (1 - chance).

    `observed` is the share of cases in which the two lists agree. `chance` is the share that would
    agree if each list said yes as often as it does, but independently of the other. If `chance` is
    1, the lists tell nothing about each other: return 0.

    Args:
        verdicts: the judge's, at least one.
        truths: as many. Leave both lists unchanged.
    """
    observed = sum(a == b for a, b in zip(verdicts, truths, strict=True)) / len(truths)
    judge_yes, true_yes = sum(verdicts) / len(verdicts), sum(truths) / len(truths)
    chance = judge_yes * true_yes + (1 - judge_yes) * (1 - true_yes)
    return 0.0 if chance == 1 else (observed - chance) / (1 - chance)
