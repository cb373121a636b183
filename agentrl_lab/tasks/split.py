"""The rule that keeps generated test tasks out of all training."""

import zlib


def is_held_out(key: str) -> bool:
    """Whether the generated problem with this key belongs to the tenth kept for evaluation.

    The split depends on the problem alone, so pretraining and every seed of every run agree on it.
    """
    return zlib.crc32(key.encode("utf-8")) % 10 == 0
