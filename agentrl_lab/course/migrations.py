"""Bring the imports in a learner's stored work up to date, after the library has moved things.

A learner arrives through their own release's `update`, which knows nothing of later moves. So this
runs whenever their answers are about to be used.
"""

import re
from contextlib import suppress
from pathlib import Path

from agentrl_lab.course.attempts import is_started
from agentrl_lab.course.catalogue import Course
from agentrl_lab.course.moves import follow_moves
from agentrl_lab.course.update import back_up
from agentrl_lab.utils.files import replacing
from agentrl_lab.utils.log import log

# The modules that a release's exercises or lessons imported, and where they are now.
MOVED = {
    "backends.openrlhf.checking": "backends.openrlhf.diagnostics",
    "backends.openrlhf.export": "train.exports",
    "backends.openrlhf.planning": "backends.openrlhf.budget",
    "data.orders": "tasks.shop.orders",
    "data.stories": "tasks.stories.writer",
    "data.story_judge": "tasks.stories.judge",
    "data.sums": "tasks.sums",
    "envs.shop": "tasks.shop.env",
    "envs.werewolf": "tasks.werewolf",
    "lm.packing": "lm.fast.packing",
    "rollout.serving": "rollout.batched_writer",
    "tasks.stories.writing": "tasks.stories.writer",
    "train.exporting": "train.exports",
    "train.gym": "classic.trainer",
    "utils.waiting": "utils.event_loop",
    "waiting": "utils.event_loop",
}
_MODULE = re.compile(rf"\bagentrl_lab\.({'|'.join(map(re.escape, MOVED))})\b")
_LONE_MODULE = re.compile(r"from agentrl_lab\.([\w.]+) import (\w+)( as \w+)?(?![\w,]| as)")
_COLLECTOR = re.compile(r"from agentrl_lab\.rollout\.collector import (\([^)]*\)|[\w, ]+)")


def with_new_imports(text: str) -> str:
    """The learner's own names stay, so nothing but the imports has to change."""

    def lone_module(found: re.Match[str]) -> str:
        package, _, name = MOVED.get(f"{found[1]}.{found[2]}", "").rpartition(".")
        alias = found[3] or f" as {found[2]}"
        return f"from agentrl_lab.{package} import {name}{alias}" if name else found[0]

    def episode_state(found: re.Match[str]) -> str:
        renamed = re.sub(r"(?<!as )\bGame as\b", "EpisodeState as", found[0])
        return re.sub(r"(?<!as )\bGame\b", "EpisodeState as Game", renamed)

    text = _MODULE.sub(lambda found: f"agentrl_lab.{MOVED[found[1]]}", text)
    return _COLLECTOR.sub(episode_state, _LONE_MODULE.sub(lone_module, text))


def migrate(course: Course, *, notebooks: bool = False) -> None:
    """Answers and their helpers, and if asked, the cells that a learner added to the lessons.

    What the course itself wrote is left to `update`, which would take a change for the learner's.
    """
    with suppress(OSError):  # grading must work in a read-only folder too
        follow_moves(course, notebooks=notebooks)
    root = course.root
    paths = [*root.glob("labs/*.py"), *root.glob("labs/*/*.py")]
    if notebooks:
        paths += [*root.glob("notebooks/*.ipynb"), *root.glob("notebooks/zh/*.ipynb")]
    old, new = {}, {}
    for path in paths:
        name, content = path.relative_to(root).as_posix(), path.read_bytes()
        # Latin-1 leaves every byte as it is, whatever the file's encoding.
        changed = with_new_imports(content.decode("latin-1")).encode("latin-1")
        if changed != content and _is_the_learners(course, path):
            old[name], new[name] = content, changed
    if new:
        with suppress(OSError):
            backup = back_up(root, old)
            for name, content in new.items():
                with replacing(root / name) as file:
                    file.write(content)
            log.info(f"Updated the imports of {', '.join(new)}. {backup} has them as they were.")


def _is_the_learners(course: Course, path: Path) -> bool:
    exercises = [each for each in course.exercises.values() if each.file == path]
    if exercises:
        return any(is_started(path, each.name) for each in exercises)
    return not path.name.startswith(("test_", "conftest"))
