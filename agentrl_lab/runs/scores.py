"""Held-out figures as text. A figure's name says what kind it is."""

from agentrl_lab.runs.statistics import rate_interval


def is_rate(metric: str) -> bool:
    return metric.endswith(("accuracy", "rate")) or "pass@" in metric or "win_rate/" in metric


def is_share_of_cases(metric: str, value: float) -> bool:
    return is_rate(metric) and metric != "token_accuracy" and 0 <= value <= 1


def lower_is_better(metric: str, goal: str | None) -> bool:
    return goal == "min" if goal else metric.endswith(("loss", "error"))


def show_score(metric: str, value: float) -> str:
    """A rate as a percentage, anything else as a plain number."""
    return f"{value:.1%}" if is_rate(metric) else f"{value:.4g}"


def show_gain(metric: str, gain: float, margin: float | None = None) -> str:
    scale, form, unit = (100, ".1f", " points") if is_rate(metric) else (1, ".3g", "")
    interval = "" if margin is None else f" ± {scale * margin:{form}}"
    return f"{scale * gain:+{form}}{interval}{unit}"


def show_interval(rate: float, cases: int) -> str:
    return "95% interval {:.1%} to {:.1%}".format(*rate_interval(rate, cases))


def describe_interval(metric: str, value: float, cases: int) -> str:
    """Words to follow a count of cases. Only a figure that is a share of those cases gets any."""
    return f", {show_interval(value, cases)}" if is_share_of_cases(metric, value) else ""
