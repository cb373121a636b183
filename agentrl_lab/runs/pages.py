"""HTML pages from the templates in this folder. They have no scripts and nothing to download."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader

from agentrl_lab.runs.replay import replay_html
from agentrl_lab.runs.scores import describe_interval, show_score
from agentrl_lab.runs.transcripts import details, outcome


def render(template: str, **fields: Any) -> str:
    # Autoescaping is what keeps a model's or a user's text from becoming markup.
    pages = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True)
    pages.globals |= {"show": show_score, "describe_interval": describe_interval}
    pages.globals |= {"outcome": outcome, "details": details, "replay_html": replay_html}
    return pages.get_template(template).render(**fields)
