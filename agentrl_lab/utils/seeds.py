"""Seeds that follow from a run's seed, so that a resumed run needs no saved random state."""

import numpy as np


def derive_seed(*parts: int) -> int:
    """A seed for one use, such as (run seed, step), that is unrelated to those of other uses."""
    return int(np.random.SeedSequence([len(parts), *parts]).generate_state(1)[0])
