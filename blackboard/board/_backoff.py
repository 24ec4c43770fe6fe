"""How long to wait before trying again."""


def backoff(failures: int, first: float, longest: float) -> float:
    """Seconds. The wait is `first` after one failure, and doubles with each further one, up to `longest`."""
    return min(first * 2.0 ** min(failures - 1, 64), longest)
