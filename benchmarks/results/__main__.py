"""Measure the learning figures again, and write their tables into docs/results.md.

    python -m benchmarks.results [TABLE ...] [--out runs/results]

Run it from the repository's root. Runs that have finished in the folder are not repeated, so the
same command continues after a stop. After a change to the library, name a new folder.
"""

import argparse
from pathlib import Path

import torch

from agentrl_lab.errors import suggest
from benchmarks.results import agents, basics, clerk, controls, games, scaling
from benchmarks.results.page import as_markdown, write_table
from benchmarks.results.study import Study

PAGE = Path("docs/results.md")
TABLES = {
    table.__name__: table
    for table in (
        *(basics.control, basics.learning, basics.preferences, basics.estimators),
        *(basics.uneven_prompts, basics.verifiers, basics.builds),
        *(agents.tools, games.nim, games.werewolf, games.league, agents.recipes, agents.search),
        *(agents.code, agents.credit, agents.context, agents.judges, agents.distillation),
        *(agents.own_agent, scaling.staleness, scaling.selection, agents.capstone),
        controls.tool_controls,
        clerk.clerk_rewards,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("tables", nargs="*", help=f"by default, all: {', '.join(TABLES)}")
    parser.add_argument("--out", type=Path, default=Path("runs/results"))
    arguments = parser.parse_args()
    for name in sorted(set(arguments.tables) - set(TABLES)):
        parser.error(f"There is no table '{name}'. {suggest(name, TABLES)}")
    torch.set_num_threads(1)  # the times are stated for one thread
    names, study = arguments.tables or list(TABLES), Study(arguments.out.resolve())
    for number, name in enumerate(names, start=1):
        print(f"[{number}/{len(names)}] {name}", flush=True)
        print(as_markdown(table := TABLES[name](study)), flush=True)
        write_table(PAGE, name, table)


if __name__ == "__main__":
    main()
