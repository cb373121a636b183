"""A model card: what a trained model is, how it was made, and what is known of it."""

import textwrap

import yaml

from agentrl_lab.runs.folder import Run
from agentrl_lab.runs.report import describe_stage

CARD = """\
---
library_name: transformers
pipeline_tag: text-generation
tags: [agentrl-lab, reinforcement-learning]
---

# An agent trained with AgentRL-Lab

{origin}

## Held-out results

{results}

## Use

`AutoModelForCausalLM.from_pretrained` loads this folder. The tools are not part of it:
`agentrl-lab chat RUN`, on the run folder, plays the model with them.

## Limits

- These figures are from one seed. An interval covers the luck of the held-out sample alone.
- The model was measured only on that held-out set. Nothing is known of other wording, other tools
  or hostile input.
- The starting model's licence, and that of the data, still apply.

## Config

{config}
"""


def model_card(run: Run) -> str:
    config, summary, metric = run.config, run.summary, run.summary["metric"]
    origin = {
        "starting model": config["model"],
        "environment": config["env"],
        "tasks": config["data"]["train"],
        "warm start": "{steps} steps on {data}".format(**config["warm_start"]),
        "RL": f"{summary['steps']} steps of {config['algo']['estimator']}",
    }
    if not config["warm_start"]["steps"]:
        del origin["warm start"]
    results = [describe_stage(metric, stage) for stage in run.stages]
    return CARD.format(
        origin=_verbatim(yaml.safe_dump(origin, sort_keys=False, allow_unicode=True)),
        results=_verbatim("\n".join(results)),
        config=_verbatim(yaml.safe_dump(config, sort_keys=False, allow_unicode=True)),
    )


def _verbatim(text: str) -> str:
    """An indented block, which nothing within it can close, so a user's text stays text."""
    return textwrap.indent(text.rstrip(), "    ")
