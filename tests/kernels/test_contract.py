"""Every kernel gives the reference's results, adds to the tile over its own columns, and takes just its shortcuts."""

from typing import Any, NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from scipy.special import logsumexp, softmax

from fastem import reference
from fastem.components.batches import FIRST_SET
from fastem.components.distributions import Poisson
from fastem.components.exponential import Exponential, UsedColumns
from fastem.components.normals import Normals
from fastem.components.structure import Structure
from fastem.components.student import StudentNormals
from fastem.components.woodbury import FactorNormals, Woodbury
from fastem.kernels import sweep
from fastem.kernels.job import Job
from fastem.kernels.product import Product, of_side, side_by_side
from fastem.kernels.warm import DENSE_KERNELS, SPARSE_KERNELS
from fastem.sources.validation import InputRules, as_rows
from tests.helpers import run_python

K, D, DOF = 16, 48, 5.0  # large enough for every shortcut to pay
NAMES = [kernel.name for kernel in DENSE_KERNELS + SPARSE_KERNELS]
GATHERING = {"Full", "Diagonal", "Spherical", "Tied", "LowRank", "Linear"}
KINDS = {
    "Tied": "tied",
    "Spherical": "spherical",
    "Diagonal": "diag",
    "DiagonalMissing": "diag",
    "HeavyTailedDiagonal": "diag",
    "IndependentTails": "diag",
}
WEIGHTS = np.random.default_rng(1).dirichlet(np.full(K, 9))


class Case(NamedTuple):
    job: Job
    X: Any
    log_density: np.ndarray  # the reference's
    row_weights: Any = 1.0  # what weighs each row's moments, beside its responsibility

    @property
    def rows(self):
        return as_rows(self.X, InputRules(missing=True))

    @property
    def log_joint(self):
        return np.log(WEIGHTS) + self.log_density

    def last_column(self, statistics, responsibilities, cutoff=0.0):
        """Each component's weighted deviations in one column: the kernel's sum, and that of rows above a cutoff."""
        column = (self.X.toarray() if sparse.issparse(self.X) else self.X)[:, -1:]
        weights = np.where(responsibilities > cutoff, responsibilities, 0) * self.row_weights
        if "totals" in statistics:
            return statistics["totals"][0, :, -1], (weights * column).mean(axis=0)
        centres = self.job.fields["centres"][0, :, -1]
        masses = statistics.get("masses", statistics["counts"])[0]
        return masses * (statistics["means"][0, :, -1] - centres), (weights * (column - centres)).mean(axis=0)


def case(name, spread, n=600):
    rng = np.random.default_rng(0)
    means = spread * rng.normal(size=(K, D))
    centres = means[rng.integers(K, size=n)]
    log_weights = np.log(WEIGHTS)[None]
    if name.endswith("Linear"):
        X = rng.poisson(np.exp(centres / 2)).astype(float)
        poisson = reference.Poisson(np.exp(means / 2))
        log_density = poisson.log_density(X) - Poisson().log_base(X)[:, None]
        X = sparse.csr_array(X) if name == "SparseLinear" else X
        components = Exponential(Poisson(), K, UsedColumns(D), np.zeros(1))
        parameters = {"weights": WEIGHTS[None], "means": poisson.means[None]}
        return Case(
            components.job(parameters, log_weights, FIRST_SET, as_rows(X, InputRules()).summary), X, log_density
        )

    X = centres + rng.normal(size=(n, D))
    kind = KINDS.get(name, "full")
    variances = rng.uniform(0.9, 1.1, (K, D))
    matrices = variances[..., None] * np.eye(D) + 0.02
    covariances = {"full": matrices, "tied": matrices[0], "diag": variances, "spherical": variances[:, 0]}[kind]
    structure = Structure.named(kind, K, D)
    factors = structure.form.factors(structure.from_public(covariances)[None])
    normals = Normals(structure, WEIGHTS[None], log_weights, means[None], factors)
    log_density = reference.Gaussian(means, covariances, kind).log_density(X)
    row_weights = 1.0
    if name == "IndependentTails":
        normals = StudentNormals(normals, np.full((1, K), DOF), independent=True)
        log_density = stats.t.logpdf(X[:, None], DOF, means, np.sqrt(variances)).sum(axis=2)
    elif name.startswith("HeavyTailed"):
        normals = StudentNormals(normals, np.full((1, K), DOF))
        log_density = reference.StudentT(means, covariances, np.full(K, DOF), kind).log_density(X)
        row_weights = (DOF + D) / (DOF + reference._distances(X, means, covariances, kind)[0])
    elif name == "LowRank":
        loadings = 0.1 * rng.normal(size=(K, 5, D))
        low_rank = Woodbury(loadings[None], variances[None])
        normals = FactorNormals(Structure.named("diag", K, D), WEIGHTS[None], log_weights, means[None], low_rank)
        log_density = reference.Factors(means, loadings.swapaxes(1, 2), variances).log_density(X)
    elif name.endswith("Missing"):
        others = matrices[:, 1:, 1:] if kind == "full" else variances[:, 1:]
        log_density = reference.Gaussian(means[:, 1:], others, kind).log_density(X[:, 1:])
        X[:, 0] = np.nan
    job = normals.job(FIRST_SET, as_rows(X, InputRules(missing=True)).summary)
    return Case(job, X, log_density, row_weights)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("spread", [0.15, 3.0], ids=["overlapping", "apart"])
def test_the_kernel_matches_the_reference(name, spread):
    job, *_ = one = case(name, spread)
    responsibilities = softmax(one.log_joint, axis=1)
    assert job.kernel.name == name
    assert_allclose(one.rows.evaluate(job, sweep.LOG_JOINT)[0], one.log_joint, rtol=1e-10)
    assert_allclose(one.rows.evaluate(job, sweep.PROBABILITIES)[0], responsibilities, rtol=1e-8, atol=1e-300)
    log_likelihood, statistics = job.read(one.rows.sweep(job))
    assert_allclose(log_likelihood, logsumexp(one.log_joint, axis=1).mean(), rtol=1e-10)
    assert_allclose(statistics["counts"][0], responsibilities.mean(axis=0))
    assert_allclose(*one.last_column(statistics, responsibilities), atol=1e-10)


@pytest.mark.parametrize("name", NAMES)
def test_rows_are_skipped_only_by_a_kernel_that_gathers(name):
    """A cutoff far above rounding shows in the sums, just where rows really are left out."""
    job, *_ = one = case(name, 0.4)
    job.fields["cutoff"][:] = 0.4
    responsibilities = softmax(one.log_joint, axis=1)
    statistics = job.read(one.rows.sweep(job))[1]
    found, gathered = one.last_column(statistics, responsibilities, cutoff=0.4)
    dense = one.last_column(statistics, responsibilities)[1]
    assert abs(gathered - dense).max() > 1e-5
    assert_allclose(found, gathered if name in GATHERING else dense, atol=1e-10)


def test_distances_are_given_up_only_by_a_kernel_that_asks():
    code = """
    from fastem.kernels import diagonal, full, sweep
    from tests.kernels.test_contract import NAMES, case, product
    is_hopeless, answers = full.is_hopeless, []
    full.is_hopeless = diagonal.is_hopeless = lambda *arguments: answers.append(is_hopeless(*arguments)) or answers[-1]
    cases = [case(name, 3.0 if "Linear" in name else 30.0, n=1) for name in NAMES]
    for one in *cases, product(cases[0], cases[1]):
        answers.clear()
        one.rows.evaluate(one.job, sweep.SCORES)
        print(one.job.kernel.name if any(answers) else "")
    """
    assert sorted(run_python(code, NUMBA_DISABLE_JIT=1).split()) == ["Diagonal", "Full"]


def product(left, right):
    """The two cases' columns side by side."""
    job = left.job.beside(right.job)
    job.fields["constant"][:] -= np.log(WEIGHTS)
    return Case(job, np.c_[left.X, right.X], left.log_density + right.log_density)


@pytest.mark.parametrize(
    "names",
    [
        ("Linear", "Full"),
        ("Spherical", "Tied"),
        ("Tied", "Spherical"),
        ("HeavyTailedDiagonal", "Missing"),
        ("Missing", "HeavyTailedFull"),
        ("Full", "DiagonalMissing"),
        ("Full", "Diagonal"),
        ("Diagonal", "Linear"),
        ("Tied", "LowRank"),
        ("Linear", "IndependentTails"),
    ],
    ids="-".join,
)
def test_a_density_adds_to_the_tile_over_its_own_columns(names):
    parts = [case(name, 0.4) for name in names]
    job, *_ = both = product(*parts)
    assert_allclose(both.rows.evaluate(job, sweep.LOG_JOINT)[0], both.log_joint, rtol=1e-10)
    statistics = job.read(both.rows.sweep(job))[1]
    for side, part in zip(("left", "right"), parts, strict=True):
        assert_allclose(*part.last_column(of_side(side, statistics), softmax(both.log_joint, axis=1)), atol=1e-10)


def test_a_product_writes_each_parts_layout():
    X = np.random.default_rng(0).normal(size=(50, 3))
    inputs = side_by_side(
        {"natural": np.full((1, 1, 1), 2.0)},
        {"means": np.ones((1, 1, 2)), "factors": np.full((1, 1, 2), 3.0), "centres": np.full((1, 1, 2), 0.5)},
    )
    kernel = Product(case("Linear", 1, n=1).job.kernel, case("Spherical", 1, n=1).job.kernel, 1)
    job = Job.of(kernel, 3, inputs, np.zeros((1, 1)), np.ones((1, 1)), FIRST_SET)
    want = 2 * X[:, 0] - 4.5 * ((X[:, 1:] - 1) ** 2).sum(axis=1)
    assert_allclose(as_rows(X, InputRules()).evaluate(job, sweep.SCORES)[0], want)
