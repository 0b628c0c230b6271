"""A benchmark prints each target as met or missed, and fails only when a figure gets worse.

Where a target is missed, `so_far` is the figure that has been reached. For a time, it leaves room for noise.
"""

import operator


def at_least(name, figure, target, so_far=None):
    _check(name, figure, target, so_far, "at least", operator.ge)


def at_most(name, figure, target, so_far=None):
    _check(name, figure, target, so_far, "at most", operator.le)


def above(name, figure, target, so_far=None):
    _check(name, figure, target, so_far, "above", operator.gt, operator.ge)


def _check(name, figure, target, so_far, words, meets, holds=None):
    is_met = meets(figure, target)
    print(f"\n>> {'met' if is_met else 'MISSED'}: {name} is {figure:.4g}, and should be {words} {target:.4g}")
    assert is_met or (so_far is not None and (holds or meets)(figure, so_far)), f"{name} has become worse"
