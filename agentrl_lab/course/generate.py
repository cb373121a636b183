"""Regenerate stubs and solutions: `python -m agentrl_lab.course.generate [--check]`.

`labs/stubs.json` holds a digest of each stub as it was last generated. That tells the two reasons
for a file to differ from today's stub apart: the package changed, or a learner worked on it.
"""

import json
import sys

from agentrl_lab.course.catalogue import Course, marked_functions
from agentrl_lab.course.stubs import solution_text, stub_text
from agentrl_lab.course.update import digest
from agentrl_lab.utils.files import write_text

MANIFEST = "labs/stubs.json"


def generate(course: Course) -> list[str]:
    """Write what is out of date. Returns the files that were left alone for having edits."""
    generated, edited = _manifest(course), []
    for name, exercise in course.exercises.items():
        stub, solution = stub_text(exercise), solution_text(exercise)
        untouched = (generated.get(name), digest(stub.encode()))
        if not exercise.file.exists() or digest(exercise.file.read_bytes()) in untouched:
            write_text(exercise.file, stub)
        else:
            edited.append(exercise.short_path)
        write_text(exercise.solution, solution)
        generated[name] = digest(stub.encode())
    write_text(course.root / MANIFEST, json.dumps(generated, indent=2) + "\n")
    return edited


def drift(course: Course) -> list[str]:
    """Where the generated files lag behind the package. A learner's edits are not drift."""
    generated = _manifest(course)
    problems = [
        f"{name} is not listed in labs/{lab}/lab.yaml"
        for name, (lab, _) in marked_functions().items()
        if name not in course.exercises or course.exercises[name].lab != lab
    ]
    for name, exercise in course.exercises.items():
        if generated.get(name) != digest(stub_text(exercise).encode()):
            problems.append(f"the stub of {name} is out of date")
        solution = exercise.solution.read_bytes() if exercise.solution.exists() else b""
        if digest(solution) != digest(solution_text(exercise).encode()):
            problems.append(f"the solution of {name} is out of date")
    return problems


def _manifest(course: Course) -> dict[str, str]:
    path = course.root / MANIFEST
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}


def main(arguments: list[str]) -> int:
    course = Course.find()
    if arguments == []:
        for path in generate(course):
            print(f"Left {path} alone: it has edits.")
        return 0
    if arguments != ["--check"]:
        print(__doc__)
        return 2
    # Stricter than the tests: what is published must hold nobody's answers.
    problems = drift(course) + [
        f"{e.short_path} is not the stub"
        for e in course.exercises.values()
        if not e.file.exists() or digest(e.file.read_bytes()) != digest(stub_text(e).encode())
    ]
    print("\n".join(problems) or "Stubs and solutions are up to date.")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
