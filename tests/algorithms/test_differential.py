"""On realistic columns, everything that a fit reports is what NumPy makes of its stored parameters.

PGFCM_TEST_CASES chooses the cases: `500` is the long form, `137:138` is case 137 alone, and `500:1000` are new ones.
Each runs on both backends, unless `-k scalar` or `-k pgvector` picks one.
"""

import os
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import psycopg
import pytest

from tests.algorithms.audit import Audit, against_peer, taking_part
from tests.algorithms.realistic import draw
from tests.fitting.harness import assert_deliberate, fit

SEEDS = range(*map(int, os.environ.get("PGFCM_TEST_CASES", "14").split(":")))


class Outcome(NamedTuple):
    refused: bool
    converged: bool = False
    against_peer: float | None = None  # K-means' objective over scikit-learn's


OUTCOMES = defaultdict(dict)  # by precision and seed, so that the tests of all cases together need not fit again


def fit_case(backend, case):
    """Note the outcome, and return the model's audit. Only a table with under k distinct rows may be refused."""
    outcomes = OUTCOMES[backend.precision]
    outcomes[case.seed] = Outcome(refused=True)
    columns = case.load(backend.conn, "t")
    try:
        model = fit(backend.conn, "t", case.k, case.algorithm, **columns, **case.options)
    except psycopg.Error as error:
        assert_deliberate(error)
        assert len(np.unique(taking_part(case.x, case.weights)[0], axis=0)) < case.k, f"refused: {error}"
        return None
    audit = Audit(model, case.x, case.weights, backend.precision)
    outcomes[case.seed] = Outcome(False, model.converged, against_peer(audit) if case.algorithm == "kmeans" else None)
    return audit


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_a_fit_reports_what_its_parameters_give(backend, seed):
    case = draw(seed)
    try:
        if audit := fit_case(backend, case):
            audit.check_all(backend.notices)
            ratio = OUTCOMES[backend.precision][seed].against_peer
            assert ratio is None or ratio < 1.5, f"the objective is {ratio:.3g} times scikit-learn's"
    except Exception as error:
        error.add_note(f"{case}\nRun it alone: PGFCM_TEST_CASES={seed}:{seed + 1} pytest {os.path.relpath(__file__)}")
        raise


@pytest.fixture
def outcomes(backend):
    for seed in SEEDS:
        if seed not in OUTCOMES[backend.precision]:
            with backend.conn.transaction(force_rollback=True):
                fit_case(backend, draw(seed))
    return OUTCOMES[backend.precision]


def test_nearly_all_cases_are_fitted_and_converge(outcomes):
    refused = [seed for seed, outcome in outcomes.items() if outcome.refused]
    unfinished = [seed for seed, outcome in outcomes.items() if not outcome.refused and not outcome.converged]
    assert len(refused) <= 0.1 * len(SEEDS), f"refused: cases {refused}"
    assert len(unfinished) <= 0.1 * len(SEEDS), f"not converged: cases {unfinished}"


def test_kmeans_is_within_5_percent_of_scikit_learn_in_98_percent_of_cases(outcomes):
    ratios = {seed: outcome.against_peer for seed, outcome in outcomes.items() if outcome.against_peer is not None}
    worse = {seed: round(ratio, 3) for seed, ratio in ratios.items() if ratio > 1.05}
    assert len(worse) <= 0.02 * len(ratios), f"of {len(ratios)} cases, these are worse by these factors: {worse}"
