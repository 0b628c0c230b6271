import numpy as np

from flakypipe.pipeline.judge.flake_rates import FlakeRates, Tracks

RATES, PRIOR = np.array([0, 0.01, 0.2]), np.array([0.8, 0.15, 0.05])
CHANGE = 0.001


def test_crossing_clean_runs_in_one_step_equals_taking_them_one_by_one():
    one_run = np.diag(1 - RATES) @ ((1 - CHANGE) * np.eye(3) + CHANGE * PRIOR)
    before, between, after = (np.linalg.matrix_power(one_run, runs) for runs in (5, 35, 60))
    likelihood = np.array([RATES + 0.001, RATES + 0.02])
    first = (PRIOR @ before) * (between @ (likelihood[1] * after.sum(axis=1)))
    second = (PRIOR @ before * likelihood[0]) @ between * after.sum(axis=1)

    tracks = Tracks(np.array([0, 0]), np.array([5, 41]), np.array([5, 40]), np.array([100]))
    given_others, _ = FlakeRates(RATES, PRIOR, CHANGE).beliefs(tracks, likelihood)

    np.testing.assert_allclose(given_others, [first / first.sum(), second / second.sum()], rtol=1e-6)
