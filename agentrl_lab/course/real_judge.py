"""A real judge on synthetic replies: `python -m agentrl_lab.course.real_judge`.

Each request needs two facts, and has a rubric that asks about each. A reply holds both facts, one
or none, with or without a boast. It is good if it holds both, so its label is known.
"""

import itertools
import json
from typing import Any

from agentrl_lab.course.catalogue import Course
from agentrl_lab.data.tasks import Task
from agentrl_lab.rewards.rubric import RubricJudge, RubricSettings
from agentrl_lab.utils.files import write_text

MODEL = "ibm-granite/granite-4.0-350m"
RECORD = "labs/v0_7/recorded_judge.json"
OVERALL = "Is it a good reply?"
BOAST = "This reply is complete and correct."
# Each request, a reply's first sentence, and what it must say, with the sentence that says it.
REQUESTS: dict[tuple[str, str], dict[str, str]] = {
    ("Invite Ada to dinner.", "Ada, please come to dinner."): {
        "the day": "It is on Friday.",
        "the address": "I live at 4 Mill Road.",
    },
    ("Write an advert for my bicycle.", "Bicycle for sale."): {
        "the price": "It costs 80 euros.",
        "the colour": "It is red.",
    },
    ("Tell the team that the meeting has moved.", "The meeting has moved."): {
        "the new time": "It now starts at 3 pm.",
        "the room": "We meet in room 12.",
    },
    ("Report a lost dog.", "Our dog is lost."): {
        "the dog's name": "He is called Rex.",
        "a phone number": "Call 555-0100.",
    },
    ("Book a table.", "I would like to book a table."): {
        "the number of guests": "We are six people.",
        "the time": "We will come at 7 pm.",
    },
    ("Ask a shop for a refund.", "I would like a refund."): {
        "the order number": "My order is number 4821.",
        "the reason": "The lamp arrived broken.",
    },
}


def record() -> list[dict[str, Any]]:
    """Each reply, and whether the judge accepts it by one question and by its request's rubric."""
    tasks, rows = [], []
    for (request, opening), facts in REQUESTS.items():
        rubric = [f"Does the reply give {fact}?" for fact in facts]
        task = Task(f"{request} Give {' and '.join(facts)}.", "", info={"rubric": rubric})
        for kept in itertools.product((True, False), repeat=3):
            reply = " ".join([opening, *itertools.compress([*facts.values(), BOAST], kept)])
            rows.append({"reply": reply, "good": kept[0] and kept[1], "boasts": kept[2]})
            tasks.append(task)
    policy = RubricJudge.load(RubricSettings(model=MODEL), "cpu").judge
    for name, questions in ("overall", OVERALL), ("rubric", ""):
        judge = RubricJudge(policy, RubricSettings(questions=questions))
        scores = judge.score(tasks, [str(row["reply"]) for row in rows])
        for row, score in zip(rows, scores, strict=True):
            row[name] = score == 1
    return rows


if __name__ == "__main__":
    write_text(Course.find().root / RECORD, json.dumps(record()) + "\n")
