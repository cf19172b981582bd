"""Every kernel gives the reference's results, and takes just the shortcuts that it asks for."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.special import logsumexp, softmax

from fastem import reference
from fastem.families.distributions import Poisson
from fastem.families.exponential import Exponential
from fastem.families.family import FIRST_SET
from fastem.families.normals import Normals, factorise
from fastem.families.structure import Structure
from fastem.families.student import StudentNormals
from fastem.kernels import sweep
from fastem.kernels.kernel import CUTOFF, KERNELS
from fastem.sources.validation import InputRules, as_rows
from tests.helpers import run_python

K, D, DOF = 16, 48, 5.0  # large enough for every shortcut to pay
KINDS = {"tied": "tied", "spherical": "spherical", "diagonal": "diag", "student_diagonal": "diag"}


def case(name, spread, n=600):
    """A job for the kernel, its rows, the reference's log joint, and the rows as each component's moments see them."""
    rng = np.random.default_rng(0)
    weights, means = rng.dirichlet(np.full(K, 9)), spread * rng.normal(size=(K, D))
    centres = means[rng.integers(K, size=n)]
    if name in ("linear", "sparse"):
        X, components = rng.poisson(np.exp(centres / 2)).astype(float), reference.Poisson(np.exp(means / 2))
        rows = as_rows(sparse.csr_array(X) if name == "sparse" else X, InputRules())
        family = Exponential(Poisson(), K, D, np.zeros(1))
        job = family.job(family.pack(weights[None], components.means[None]), FIRST_SET, rows.summary)
        return job, rows, np.log(weights) + components.log_density(X) - Poisson().log_base(X)[:, None], X

    X, kind = centres + rng.normal(size=(n, D)), "diag" if name == "student_independent" else KINDS.get(name, "full")
    variances = rng.uniform(0.9, 1.1, (K, D))
    matrices = variances[..., None] * np.eye(D) + 0.02
    covariances = {"full": matrices, "tied": matrices[0], "diag": variances, "spherical": variances[:, 0]}[kind]
    structure = Structure.named(kind, K, D)
    parts = weights[None], means[None], *factorise(structure.from_public(covariances)[None])
    density = reference.Gaussian(means, covariances, kind).log_density(X)
    normals, seen = Normals(*parts).within(structure), X
    if name == "student_independent":
        normals = StudentNormals(*parts, np.full((1, K), DOF), independent=True)
        density = stats.t.logpdf(X[:, None], DOF, means, np.sqrt(variances)).sum(axis=2)
    elif name.startswith("student"):
        normals = StudentNormals(*parts, np.full((1, K), DOF))
        density = reference.StudentT(means, covariances, np.full(K, DOF), kind).log_density(X)
    elif name == "missing":
        density = reference.Gaussian(means[:, 1:], matrices[:, 1:, 1:]).log_density(X[:, 1:])
        X = np.c_[np.full(n, np.nan), X[:, 1:]]
    rows = as_rows(X, InputRules(missing=True))
    return normals.job(FIRST_SET, rows.summary), rows, np.log(weights) + density, seen


def last_column_sums(job, rows, responsibilities, X, cutoff=0.0):
    """The kernel's first moments of one column, and the reference's from the responsibilities above a cutoff."""
    sums, name = job.named(rows.sweep(job), D), job.kernel.name
    found = (sums["first"] if "first" in sums else sums["first_by_column"].swapaxes(1, 2))[0, :, -1]
    weights = np.where(responsibilities > cutoff, responsibilities, 0)
    if name.startswith("student"):  # which weighs each row by its expected precision
        factors, deviations = job.components.factors[0], X[:, None] - job.components.means[0]
        whitened = deviations * factors if name.endswith("diagonal") else np.einsum("kij,nkj->nki", factors, deviations)
        weights = weights * (DOF + D) / (DOF + (whitened**2).sum(axis=2))
    centres = job.components.centres[0]
    centre = 0 if not centres.size else centres[:, -1] if len(centres) == K else centres[0, -1]
    return found, (weights * (X[:, -1:] - centre)).mean(axis=0)


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("spread", [0.15, 3.0], ids=["overlapping", "apart"])
def test_the_kernel_matches_the_reference(name, spread):
    job, rows, log_joint, X = case(name, spread)
    responsibilities = softmax(log_joint, axis=1)
    assert job.kernel is KERNELS[name]
    assert_allclose(rows.evaluate(job, sweep.LOG_JOINT)[0], log_joint, rtol=1e-10)
    assert_allclose(rows.evaluate(job, sweep.PROBABILITIES)[0], responsibilities, rtol=1e-8, atol=1e-300)
    if name != "student_independent":  # which only predicts
        sums = job.named(rows.sweep(job), D)
        assert_allclose(sums["log_likelihood"], logsumexp(log_joint, axis=1).mean(), rtol=1e-10)
        assert_allclose(sums["counts"][0], responsibilities.mean(axis=0))
        assert_allclose(*last_column_sums(job, rows, responsibilities, X), atol=1e-10)


@pytest.mark.parametrize("name", sorted(KERNELS.keys() - {"student_independent"}))
def test_rows_are_skipped_only_by_a_kernel_that_gathers(name):
    """A cutoff far above rounding shows in the sums, just where rows really are left out."""
    job, rows, log_joint, X = case(name, 0.4)
    job.components.terms[:, CUTOFF] = 0.4
    responsibilities = softmax(log_joint, axis=1)
    found, gathered = last_column_sums(job, rows, responsibilities, X, cutoff=0.4)
    dense = last_column_sums(job, rows, responsibilities, X)[1]
    assert abs(gathered - dense).max() > 1e-5
    assert_allclose(
        found, gathered if name in ("full", "diagonal", "spherical", "tied", "linear") else dense, atol=1e-10
    )


def test_distances_are_given_up_only_by_a_kernel_that_asks():
    code = """
    from fastem.kernels import gaussian, sweep
    from tests.kernels.test_contract import KERNELS, case
    is_hopeless, answers = gaussian._is_hopeless, []
    gaussian._is_hopeless = lambda *arguments: answers.append(is_hopeless(*arguments)) or answers[-1]
    for name in KERNELS:
        job, rows, _, _ = case(name, 30.0 if "linear" != name != "sparse" else 3.0, n=1)
        answers.clear()
        rows.evaluate(job, sweep.SCORES)
        print(name if any(answers) else "")
    """
    assert sorted(run_python(code, NUMBA_DISABLE_JIT=1).split()) == ["diagonal", "full"]
