"""Measure one task's ladder, print it, and write `results.json` into the task's folder.

    python -m agentrl_lab.course.ladders babyai --out runs/ladders

Repeat the command to go on after a stop.
"""

import argparse
import sys
from pathlib import Path

from agentrl_lab.course.ladders import babyai, granite
from agentrl_lab.course.ladders.ladder import describe
from agentrl_lab.errors import UserError

STUDIES = {
    "babyai": babyai.study,
    "function-calling": granite.function_calling,
    "svamp": granite.svamp,
    "wiki-search": granite.wiki_search,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("task", choices=STUDIES)
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    try:
        print(describe(STUDIES[arguments.task](arguments.out / arguments.task)))
    except UserError as error:
        sys.exit(str(error))
