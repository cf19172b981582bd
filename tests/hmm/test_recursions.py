"""The recursions against every path, and against the reference on sequences that must be cut and joined."""

import itertools
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

from fastem import hmm, reference
from fastem.kernels.chains import passes, plan, transfers
from tests.helpers import run_python
from tests.hmm.models import assert_same_parameters, draw, random_model

CHAINS = "mixing", "sticky", "left to right", "periodic", "all but closed"


def gaussians(model):
    return reference.Gaussian(model.means_, model.covars_.diagonal(0, 1, 2), "diag")


@pytest.fixture
def short_stretches(monkeypatch):
    """So that a few hundred rows are cut many times."""
    for name, value in {"CUT_WORK": 0, "SHORTEST_CUT": 40, "MARGIN": 24}.items():
        monkeypatch.setattr(plan, name, value)


@pytest.mark.parametrize("kind", CHAINS)
@pytest.mark.parametrize(("k", "n", "gap"), [(1, 3, 1), (2, 1, 1), (2, 9, 1), (3, 6, 40), (5, 4, 2), (4, 5, 300)])
def test_every_result_is_that_of_enumerating_the_paths(kind, k, n, gap):
    """The rows are drawn from any state, so the likeliest is often out of reach, by thousands of nats."""
    model = random_model("GaussianHMM-diag", k, 2, seed=n, kind=kind, gap=gap)
    rng = np.random.default_rng(0)
    X = model.means_[rng.integers(k, size=n)] + rng.normal(size=(n, 2))
    paths = np.array(list(itertools.product(range(k), repeat=n)))
    with np.errstate(divide="ignore"):
        steps = np.log(np.c_[model.startprob_[paths[:, 0]], model.transmat_[paths[:, :-1], paths[:, 1:]]])
    so_far = (steps + gaussians(model).log_density(X)[np.arange(n), paths]).cumsum(axis=1)
    indicators = np.eye(k)[paths]

    assert_allclose(model.score(X), logsumexp(so_far[:, -1]), rtol=1e-12)
    assert_allclose(model.predict_proba(X), np.einsum("p,pnk->nk", softmax(so_far[:, -1]), indicators), atol=1e-9)
    assert_allclose(model.filter(X), np.einsum("pn,pnk->nk", softmax(so_far, axis=0), indicators), atol=1e-9)
    log_probability, path = model.decode(X)
    assert_allclose(log_probability, so_far[:, -1].max(), rtol=1e-12)
    assert_array_equal(path, paths[so_far[:, -1].argmax()])


@pytest.mark.parametrize("kind", CHAINS)
@pytest.mark.parametrize(("k", "gap"), [(2, 0.2), (3, 1), (6, 1), (5, 30)])
def test_sequences_that_are_cut_give_the_references_results(kind, k, gap, short_stretches):
    lengths = [1, 900, 2, 41, 333, 7]
    model = random_model("GaussianHMM-diag", k, 2, kind=kind, gap=gap, params="st", n_iter=1, tol=0, accelerate=False)
    X = draw(random_model("GaussianHMM-diag", k, 2, gap=gap), lengths)[0]
    chain = model.startprob_, model.transmat_
    parts = np.split(gaussians(model).log_density(X), np.cumsum(lengths)[:-1])
    scores, filtered, posteriors, pairs = zip(
        *(reference.forward_backward(part, *chain) for part in parts), strict=True
    )
    log_probabilities, paths = zip(*(reference.viterbi(part, *chain) for part in parts), strict=True)

    assert_allclose(model.score(X, lengths), sum(scores), rtol=1e-12)
    assert_allclose(model.filter(X, lengths), np.concatenate(filtered), atol=1e-8)
    assert_allclose(model.predict_proba(X, lengths), np.concatenate(posteriors), atol=1e-8)
    assert_allclose(model.decode(X, lengths)[0], sum(log_probabilities), rtol=1e-12)
    assert_array_equal(model.predict(X, lengths), np.concatenate(paths))
    model.fit(X, lengths)
    assert_allclose(model.startprob_, np.mean([each[0] for each in posteriors], axis=0), atol=1e-8)
    assert_allclose(model.transmat_ * sum(pairs).sum(axis=1, keepdims=True), sum(pairs), atol=1e-6)


@pytest.mark.parametrize(("kind", "needs_exact"), [("mixing", False), ("left to right", True), ("periodic", True)])
def test_only_a_chain_that_does_not_forget_needs_transfer_matrices(kind, needs_exact, monkeypatch):
    model = random_model("GaussianHMM-diag", kind=kind)
    X = draw(random_model("GaussianHMM-diag"), [20_000])[0]
    expected = model.score_samples(X)
    calls = []
    monkeypatch.setattr(passes, "exact_messages", lambda *each: calls.append(1) or transfers.exact_messages(*each))
    monkeypatch.setattr(transfers, "MOST_VALUES", 100)  # so that they come in several waves
    assert_allclose(model.predict_proba(X), expected[1], atol=1e-12)
    assert bool(calls) == needs_exact


def test_a_state_that_underflows_comes_back_when_the_rows_leave_no_other():
    model = hmm.GaussianHMM(2)
    model.startprob_, model.transmat_ = [1, 0], [[0.9, 0.1], [0, 1]]
    model.means_, model.covars_ = [[0], [10]], [[1], [1]]
    X = np.r_[0, np.full(100, 10), np.zeros(200)][:, None]  # state 0 falls 5,000 nats behind, and then gains twice that
    assert model.filter(X)[100, 0] == 0
    assert_allclose(model.predict_proba(X)[:, 0], 1)
    assert_allclose(model.score(X), 300 * np.log(0.9) - 5000 - 301 / 2 * np.log(2 * np.pi))


@pytest.mark.parametrize("case", ["GaussianHMM-full", "GaussianHMM-tied", "GaussianHMM-spherical", "PoissonHMM"])
def test_plain_steps_are_the_references(case, short_stretches):
    lengths = [300, 1, 20, 79]
    X = draw(random_model(case), lengths)[0]
    prior = {} if case == "PoissonHMM" else {"covars_prior": 0}
    model = random_model(case, seed=1, gap=1, n_iter=4, tol=-np.inf, accelerate=False, **prior)
    if case == "PoissonHMM":
        components = reference.Poisson(model.lambdas_)
    else:
        components = reference.Gaussian(model.means_, model._covars_, model.covariance_type)
    start, transitions, components, history = reference.baum_welch(
        X, lengths, model.startprob_, model.transmat_, components, 4
    )
    model.fit(X, lengths)
    assert_allclose(model.monitor_.history, history, rtol=1e-11)
    assert_allclose(np.r_[[model.startprob_], model.transmat_], np.r_[[start], transitions], atol=1e-10)
    assert_allclose(getattr(model, model._main), components.means, rtol=1e-9)


def test_a_step_for_mixtures_of_gaussians_is_the_references():
    X = draw(random_model("GMMHMM-full"), [400])[0]
    model = random_model("GMMHMM-full", seed=1, n_iter=1, tol=0, accelerate=False)
    states = reference.States(
        model.weights_, reference.Gaussian(model.means_.reshape(6, 4), model.covars_.reshape(6, 4, 4))
    )
    _, transitions, states, _ = reference.baum_welch(X, [400], model.startprob_, model.transmat_, states, 1)
    model.fit(X)
    assert_allclose(model.transmat_, transitions, atol=1e-10)
    assert_allclose(model.weights_, states.mixes, atol=1e-10)
    assert_allclose(model.means_.reshape(6, 4), states.components.means, atol=1e-9)


def test_results_repeat_on_any_number_of_threads():
    lengths = [60_000, 500, 500, 3]
    X = draw(random_model("GaussianHMM-full"), lengths)[0]
    one, two = (hmm.GaussianHMM(3, "full", random_state=0, n_jobs=n_jobs).fit(X, lengths) for n_jobs in (1, 2))
    assert_same_parameters(one, two, tolerance=0)
    assert_array_equal(one.predict_proba(X, lengths), two.predict_proba(X, lengths))


def test_memory_does_not_grow_with_rows_times_states():
    n, k = 1_000_000, 16
    model = random_model("GaussianHMM-diag", k, 1, gap=10, n_iter=2, tol=0, n_jobs=2)
    X = np.tile(model.sample(n // 10, 0)[0], (10, 1))
    tracemalloc.start()
    model.fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < n * k * 8 / 4


@pytest.mark.parametrize(
    "environment", [{"NUMBA_DISABLE_JIT": 1}, {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}]
)
def test_other_registers_give_the_same_answers(environment):
    """Without the JIT, NumPy also checks the bounds. Here the components outnumber the chain's own sums."""
    code = """
    import numpy as np
    from fastem import hmm
    from fastem.kernels import sweep
    from fastem.kernels.chains import plan
    plan.CUT_WORK, plan.SHORTEST_CUT, plan.MARGIN = 0, 30, 8
    rng = np.random.default_rng(0)
    X = rng.normal(size=(151, 2))
    model = hmm.GMMHMM(2, 7, init_params="", n_iter=1, tol=0, accelerate=False)
    model.startprob_, model.transmat_ = [1, 0], [[0.99, 0.01], [0, 1]]
    model.weights_, model.means_, model.covars_ = np.full((2, 7), 1 / 7), rng.normal(size=(2, 7, 2)), np.ones((2, 7, 2))
    model.fit(X, [150, 1])
    labels = model._followed(model._rows(X, None), sweep.LABELS)[1]
    print(model.score(X), model.decode(X)[0], model.predict_proba(X)[:, 0].sum(), labels.sum())
    """
    found, expected = (np.array(run_python(code, **each).split(), float) for each in (environment, {}))
    assert_allclose(found, expected, rtol=1e-10)
