"""The bounds of a score's histogram: round numbers, so that versions have them in common."""

import math

_STEPS = (1, 1.5, 2, 3, 5, 7)
_EVEN_STEPS = 20  # on each side of a typical value


def _decades(first: int, last: int) -> list[float]:
    return [float(f"{step}e{power}") for power in range(first, last + 1) for step in _STEPS]


PROBABILITY_BOUNDS = [
    *(1e-5, 2e-5, 5e-5),
    *_decades(-4, -2),
    *(step / 20 for step in range(2, 20)),
    *(0.98, 0.99, 0.999),
]


def value_bounds(typical: float, spread: float) -> list[float]:
    """For a regression whose values lie around `typical`. `spread` is 0 if it is not known."""
    top = math.ceil(math.log10(max(abs(typical), spread) or 1))
    positive = _decades(top - 4, top)
    bounds = {0.0, *positive, *(-bound for bound in positive)}
    if 0 < 4 * spread < abs(typical):
        # Values such as 1,000 give or take 10 would all fall in two of those buckets.
        power = math.floor(math.log10(spread))
        step = max(each for each in (1, 2, 5) if each <= max(spread / 10**power, 1))
        middle = round(typical / (step * 10**power))
        places = range(middle - _EVEN_STEPS, middle + _EVEN_STEPS + 1)
        bounds |= {float(f"{place * step}e{power}") for place in places}
    return sorted(bounds)
