"""Recipes, the driver that runs any trainer through its stages, and what is done with a run."""

from agentrl_lab.train.comparison import compare
from agentrl_lab.train.cost import estimate
from agentrl_lab.train.driver import train
from agentrl_lab.train.evaluation import evaluate
from agentrl_lab.train.exports import export, export_verl
from agentrl_lab.train.tournament import cross_play

__all__ = ["compare", "cross_play", "estimate", "evaluate", "export", "export_verl", "train"]
