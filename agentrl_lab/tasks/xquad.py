"""XQuAD: questions on paragraphs of Wikipedia, in English and in Chinese.

The parts are split by article, and alike in both languages. A search covers every paragraph.
"""

import json
from functools import partial
from typing import Any

from agentrl_lab.data.documents import Section
from agentrl_lab.data.downloads import PublicSet
from agentrl_lab.data.registry import register_data
from agentrl_lab.data.tasks import Task
from agentrl_lab.envs.search import CORPORA

XQUAD = PublicSet(
    "xquad",
    "SQuAD's questions and their translations (Artetxe et al., 2020). CC BY-SA 4.0.",
    "google-deepmind/xquad/7d30520c717524000f0d9d2f9c10a069acd9d285",
)


def articles(language: str) -> list[list[dict[str, Any]]]:
    """Each article's paragraphs."""
    with XQUAD.reading(f"xquad.{language}.json") as file:
        return [article["paragraphs"] for article in json.loads(file.read_bytes())["data"]]


def part_of(article: int) -> str:
    """Of the 48, 12 are for testing and 4 for tuning."""
    return "test" if article % 4 == 3 else "dev" if article % 12 == 5 else "train"


def questions(language: str, held_out_part: str, count: int, held_out: bool) -> list[Task]:
    return [
        Task(
            qa["question"].strip(),
            qa["answers"][0]["text"],
            f"xquad.{language}.json, {qa['id']}",
            info={"article": number},
        )
        for number, article in enumerate(articles(language))
        if part_of(number) == (held_out_part if held_out else "train")
        for paragraph in article
        for qa in paragraph["qas"]
    ]


def paragraphs(language: str) -> list[Section]:
    return [Section(each["context"]) for article in articles(language) for each in article]


for _language in "en", "zh":
    register_data(f"xquad-{_language}", partial(questions, _language, "test"))
    register_data(f"xquad-{_language}-dev", partial(questions, _language, "dev"))
    CORPORA[f"xquad-{_language}"] = partial(paragraphs, _language)
