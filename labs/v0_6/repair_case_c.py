"""Exercise repair_case_c, from notebooks/v0_6_5_clinic.ipynb.

Check it:  pytest labs/v0_6 -k repair_case_c
Stuck?     agentrl-lab hint repair_case_c
"""

from agentrl_lab.course.clinic import Case


def repair_case_c(case: Case) -> Case:
    """Return case C with its one fault repaired, and nothing else changed.

    Use one of `case.with_setting(key, value)` and `case.with_function(name, function)`, where
    `name` is that of an earlier exercise. Write the function in this file, or get the library's
    with `Case("rlvr", {}).function(name)`. The test plays a real step of your case. A change that
    only hides the symptom fails.
    """
    raise NotImplementedError  # Replace this line with your code.
