"""Exercise read_steps, from notebooks/v0_6_7_openrlhf_agents.ipynb.

Check it:  pytest labs/v0_6 -k read_steps
Stuck?     agentrl-lab hint read_steps
"""

import re


def read_steps(log: str) -> dict[int, dict[str, float]]:
    """The metrics of each training step in OpenRLHF's printed output.

    A step's line holds `Global step 3: {'reward': 0.5, 'timing/broadcast': 1e-05}`, with any text
    before and after it. A name is in single quotes, and holds no quote or brace. A value is text
    that `float` accepts, which includes nan, inf and -inf.

    Ignore all other lines, and a step's line that was cut off before its closing brace. A resumed
    run repeats steps. Keep only the later line of such a step.

    Returns:
        For each step's number, its metrics by name.
    """
    steps = {}
    for line in log.splitlines():
        if found := re.search(r"Global step (\d+): \{(.*?)\}", line):
            pairs = re.findall(r"'([^']+)': ([^,]+)", found[2])
            steps[int(found[1])] = {name: float(value) for name, value in pairs}
    return steps
