"""Textbook EM in plain NumPy: the oracle for the kernels, and the baseline for the benchmarks.

It imports nothing from the rest of the package. A mixture is its weights and its components, and
each kind of component has a log density and a weighted fit.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from scipy.linalg import solve_triangular
from scipy.optimize import brentq, minimize_scalar
from scipy.special import digamma, expit, gammaln, logsumexp

Array = np.ndarray


def e_step(X: Array, weights: Array, components: Any) -> tuple[Array, Array]:
    """Each row's log-likelihood (n,) and responsibilities (n, k)."""
    log_joint = np.log(weights) + components.log_density(X)
    log_likelihood = logsumexp(log_joint, axis=1)
    return log_likelihood, np.exp(log_joint - log_likelihood[:, None])


def em(
    X: Array, weights: Array, components: Any, n_iter: int, sample_weight: Array | None = None
) -> tuple[Array, Any, list[float]]:
    """The weights and components after `n_iter` steps, and the mean log-likelihood before each."""
    w = np.ones(len(X)) if sample_weight is None else sample_weight
    history = []
    for _ in range(n_iter):
        log_likelihood, responsibilities = e_step(X, weights, components)
        history.append(float(np.average(log_likelihood, weights=w)))
        r = responsibilities * w[:, None]
        weights = r.sum(axis=0) / r.sum()
        components = components.fit(X, r)
    return weights, components, history


def _weighted_means(X: Array, r: Array) -> Array:
    return r.T @ X / r.sum(axis=0)[:, None]


def _distances(X: Array, means: Array, covariances: Array, kind: str) -> tuple[Array, Array]:
    """Squared Mahalanobis distances (n, k), and log determinants (k,)."""
    k, d = means.shape
    distances = np.empty((len(X), len(means)))
    if kind in ("diag", "spherical"):
        variances = np.broadcast_to(covariances.reshape(k, -1), (k, d))
        for j in range(k):
            distances[:, j] = (X - means[j]) ** 2 @ (1 / variances[j])
        return distances, np.log(variances).sum(axis=1)
    roots = np.linalg.cholesky(np.broadcast_to(covariances, (k, d, d)))
    for j in range(k):
        whitened = (X - means[j]) @ solve_triangular(roots[j], np.eye(d), lower=True).T
        distances[:, j] = np.einsum("nd,nd->n", whitened, whitened)
    return distances, 2 * np.log(roots.diagonal(axis1=1, axis2=2)).sum(axis=1)


def _covariances(X: Array, r: Array, counts: Array, means: Array, kind: str, reg_covar: float) -> Array:
    if kind in ("diag", "spherical"):
        variances = np.array([r[:, j] @ (X - mean) ** 2 for j, mean in enumerate(means)]) / counts[:, None] + reg_covar
        return variances if kind == "diag" else variances.mean(axis=1)
    scatters = np.array([(r[:, j] * (X - mean).T) @ (X - mean) for j, mean in enumerate(means)])
    covariances = scatters / counts[:, None, None] if kind == "full" else scatters.sum(axis=0) / counts.sum()
    return covariances + reg_covar * np.eye(X.shape[1])


class Gaussian(NamedTuple):
    means: Array
    covariances: Array
    covariance_type: str = "full"
    reg_covar: float = 0.0

    def log_density(self, X: Array) -> Array:
        distances, log_determinants = _distances(X, self.means, self.covariances, self.covariance_type)
        return -0.5 * (distances + log_determinants + X.shape[1] * np.log(2 * np.pi))

    def fit(self, X: Array, r: Array) -> "Gaussian":
        means = _weighted_means(X, r)
        return self._replace(
            means=means, covariances=_covariances(X, r, r.sum(axis=0), means, self.covariance_type, self.reg_covar)
        )


class StudentT(NamedTuple):
    means: Array
    covariances: Array
    dof: Array
    covariance_type: str = "full"
    reg_covar: float = 0.0
    estimate_dof: bool = True

    def log_density(self, X: Array) -> Array:
        d = X.shape[1]
        dof = self.dof
        distances, log_determinants = _distances(X, self.means, self.covariances, self.covariance_type)
        normalisers = gammaln((dof + d) / 2) - gammaln(dof / 2) - 0.5 * (d * np.log(np.pi * dof) + log_determinants)
        return normalisers - (dof + d) / 2 * np.log1p(distances / dof)

    def fit(self, X: Array, r: Array) -> "StudentT":
        d = X.shape[1]
        dof = self.dof
        counts = r.sum(axis=0)
        u = (dof + d) / (dof + _distances(X, self.means, self.covariances, self.covariance_type)[0])
        means = _weighted_means(X, r * u)
        covariances = _covariances(X, r * u, counts, means, self.covariance_type, self.reg_covar)
        if self.estimate_dof:
            terms = 1 + (r * (np.log(u) - u)).sum(axis=0) / counts + digamma((dof + d) / 2) - np.log((dof + d) / 2)
            dof = np.array([brentq(lambda v, c: np.log(v / 2) - digamma(v / 2) + c, 1e-3, 1e8, (c,)) for c in terms])
        return self._replace(means=means, covariances=covariances, dof=dof)


class Factors(NamedTuple):
    """Each covariance is its loadings (d, q) times their transpose, plus a diagonal."""

    means: Array
    loadings: Array
    noise_variances: Array
    noise_type: str = "diag"

    @property
    def covariances(self) -> Array:
        noise = self.noise_variances[..., None] * np.eye(self.means.shape[1])
        return self.loadings @ self.loadings.swapaxes(1, 2) + noise

    def log_density(self, X: Array) -> Array:
        return Gaussian(self.means, self.covariances).log_density(X)

    def fit(self, X: Array, r: Array) -> "Factors":
        """The means, and then a step of factor analysis in which the factors have a covariance of their own."""
        means, scatter, _, _ = Gaussian(self.means, self.covariances).fit(X, r)
        slopes = np.linalg.solve(self.covariances, self.loadings)  # of the factors, on the columns
        unexplained = np.eye(slopes.shape[2]) - self.loadings.swapaxes(1, 2) @ slopes
        factor_covariances = unexplained + slopes.swapaxes(1, 2) @ scatter @ slopes
        loadings = scatter @ slopes @ np.linalg.inv(factor_covariances) @ np.linalg.cholesky(factor_covariances)
        noise = scatter.diagonal(axis1=1, axis2=2) - (loadings**2).sum(axis=2)
        if self.noise_type == "spherical":
            noise[:] = noise.mean(axis=1, keepdims=True)
        return self._replace(means=means, loadings=loadings, noise_variances=noise)


class Poisson(NamedTuple):
    means: Array

    def log_density(self, X: Array) -> Array:
        return X @ np.log(self.means).T - self.means.sum(axis=1) - gammaln(X + 1).sum(axis=1, keepdims=True)

    def fit(self, X: Array, r: Array) -> "Poisson":
        return Poisson(_weighted_means(X, r))


class Bernoulli(NamedTuple):
    means: Array

    def log_density(self, X: Array) -> Array:
        return X @ np.log(self.means).T + (1 - X) @ np.log1p(-self.means).T

    def fit(self, X: Array, r: Array) -> "Bernoulli":
        return Bernoulli(_weighted_means(X, r))


class Multinomial(NamedTuple):
    means: Array  # the probabilities of the categories

    def log_density(self, X: Array) -> Array:
        return X @ np.log(self.means).T + (gammaln(X.sum(axis=1) + 1) - gammaln(X + 1).sum(axis=1))[:, None]

    def fit(self, X: Array, r: Array) -> "Multinomial":
        counts = r.T @ X
        return Multinomial(counts / counts.sum(axis=1, keepdims=True))


class Regression(NamedTuple):
    """The last column of X is y. A binomial y is 0 or 1."""

    coefficients: Array  # (k, 1 + d): the intercept, and then the slopes
    scales: Array
    family: str = "gaussian"

    def _means(self, X: Array) -> Array:
        predictors = self.coefficients[:, 0] + X[:, :-1] @ self.coefficients[:, 1:].T
        return {"gaussian": np.asarray, "poisson": np.exp, "binomial": expit}[self.family](predictors)

    def log_density(self, X: Array) -> Array:
        y = X[:, -1:]
        means = self._means(X)
        if self.family == "gaussian":
            return -0.5 * (((y - means) / self.scales) ** 2 + np.log(2 * np.pi * self.scales**2))
        if self.family == "poisson":
            return y * np.log(means) - means - gammaln(y + 1)
        return np.log(np.where(y == 1, means, 1 - means))

    def fit(self, X: Array, r: Array) -> "Regression":
        """One step of Newton's method, which is exact for a Gaussian."""
        y = X[:, -1:]
        design = np.c_[np.ones(len(X)), X[:, :-1]]
        means = self._means(X)
        curvatures = r * (
            means if self.family == "poisson" else means * (1 - means) if self.family == "binomial" else 1
        )
        gradients = (r * (y - means)).T @ design
        steps = [np.linalg.solve((h * design.T) @ design, g) for h, g in zip(curvatures.T, gradients, strict=True)]
        stepped = self._replace(coefficients=self.coefficients + steps)
        if self.family != "gaussian":
            return stepped
        return stepped._replace(scales=np.sqrt((r * (y - stepped._means(X)) ** 2).sum(axis=0) / r.sum(axis=0)))


class LatentClasses(NamedTuple):
    """Independent columns, in which NaN is missing. Categories are numbered from 0."""

    families: list[str]
    parameters: list[Array]  # (k, any) for each: probabilities; mean and variance; rate; or mean and dispersion

    def log_density(self, X: Array) -> Array:
        total = np.zeros((len(X), len(self.parameters[0])))
        for family, parameters, column in zip(self.families, self.parameters, X.T, strict=True):
            seen = ~np.isnan(column)
            total[seen] += _cell_log_densities(family, parameters, column[seen])
        return total

    def fit(self, X: Array, r: Array) -> "LatentClasses":
        fits = []
        for family, parameters, column in zip(self.families, self.parameters, X.T, strict=True):
            seen = ~np.isnan(column)
            fits.append(np.array([_cell_fit(family, parameters.shape[1], column[seen], each) for each in r[seen].T]))
        return self._replace(parameters=fits)


def _cell_log_densities(family: str, parameters: Array, x: Array) -> Array:
    if family == "categorical":
        return np.log(parameters.T)[x.astype(int)]
    means = parameters[:, 0]
    if family == "gaussian":
        return stats.norm.logpdf(x[:, None], means, np.sqrt(parameters[:, 1]))
    if family == "poisson":
        return stats.poisson.logpmf(x[:, None], means)
    return stats.nbinom.logpmf(x[:, None], 1 / parameters[:, 1], 1 / (1 + parameters[:, 1] * means))


def _cell_fit(family: str, size: int, x: Array, r: Array) -> Array:
    if family == "categorical":
        return np.bincount(x.astype(int), r, size) / r.sum()
    mean = np.average(x, weights=r)
    if family == "gaussian":
        return np.array([mean, np.average((x - mean) ** 2, weights=r)])
    if family == "poisson":
        return np.array([mean])

    def loss(log_dispersion: float) -> float:
        return -r @ _cell_log_densities(family, np.array([[mean, np.exp(log_dispersion)]]), x)[:, 0]

    return np.array([mean, np.exp(minimize_scalar(loss, bounds=(-12, 8), options={"xatol": 1e-9}).x)])


class States(NamedTuple):
    """The components of a hidden Markov model whose states are mixtures: `mixes` (states, each) of them in a row."""

    mixes: Array
    components: Any

    def _log_joint(self, X: Array) -> Array:
        return self.components.log_density(X).reshape(len(X), *self.mixes.shape) + np.log(self.mixes)

    def log_density(self, X: Array) -> Array:
        return logsumexp(self._log_joint(X), axis=2)

    def fit(self, X: Array, r: Array) -> "States":
        shares = r[..., None] * np.exp(self._log_joint(X) - self.log_density(X)[..., None])
        return States(shares.sum(axis=0) / r.sum(axis=0)[:, None], self.components.fit(X, shares.reshape(len(X), -1)))


class Smoothed(NamedTuple):
    log_likelihood: float
    filtered: Array  # (n, k)
    posteriors: Array  # (n, k)
    pairs: Array  # (k, k): the expected number of each transition


@np.errstate(divide="ignore")
def forward_backward(log_densities: Array, start: Array, transitions: Array) -> Smoothed:
    """For one sequence, in logarithms throughout."""
    log_transitions = np.log(transitions)
    forward = np.empty(log_densities.shape)
    scores = np.empty(len(forward))
    prediction = np.log(start)
    for t, log_density in enumerate(log_densities):
        scores[t] = np.logaddexp.reduce(prediction + log_density)
        forward[t] = prediction + log_density - scores[t]
        prediction = np.logaddexp.reduce(forward[t, :, None] + log_transitions)
    backward = np.zeros(forward.shape)
    pairs = np.zeros(transitions.shape)
    for t in reversed(range(len(forward) - 1)):
        onward = log_transitions + log_densities[t + 1] + backward[t + 1] - scores[t + 1]
        backward[t] = np.logaddexp.reduce(onward, axis=1)
        pairs += np.exp(forward[t, :, None] + onward)
    return Smoothed(scores.sum(), np.exp(forward), np.exp(forward + backward), pairs)


@np.errstate(divide="ignore")
def viterbi(log_densities: Array, start: Array, transitions: Array) -> tuple[float, Array]:
    """The likeliest path through one sequence, and its log probability together with the rows."""
    best = np.log(start) + log_densities[0]
    pointers = []
    for log_density in log_densities[1:]:
        paths = best[:, None] + np.log(transitions)
        pointers.append(paths.argmax(axis=0))
        best = paths.max(axis=0) + log_density
    path = [best.argmax()]
    for before in reversed(pointers):
        path.append(before[path[-1]])
    return best.max(), np.array(path[::-1])


def baum_welch(
    X: Array, lengths: Any, start: Array, transitions: Array, components: Any, n_iter: int
) -> tuple[Array, Array, Any, list[float]]:
    """The chain and the components after `n_iter` steps, and the total log-likelihood before each."""
    history = []
    for _ in range(n_iter):
        sequences = np.split(components.log_density(X), np.cumsum(lengths)[:-1])
        smoothed = [forward_backward(each, start, transitions) for each in sequences]
        history.append(float(sum(each.log_likelihood for each in smoothed)))
        start = np.mean([each.posteriors[0] for each in smoothed], axis=0)
        pairs = np.sum([each.pairs for each in smoothed], axis=0)
        transitions = pairs / pairs.sum(axis=1, keepdims=True)
        components = components.fit(X, np.concatenate([each.posteriors for each in smoothed]))
    return start, transitions, components, history
