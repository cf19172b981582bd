"""Binary latent factors by mean-field generalised EM (Ghahramani, 1995).

A row is the sum of the factors that are switched on, plus noise. The exact posterior has 2**k terms,
so q treats the switches as independent, and each E-step only improves it.
"""

import numpy as np
from scipy.special import entr, expit, logit, xlogy

import fastem


def squared_errors(X, q, factors):
    """The expected squared residual, summed over the rows."""
    return ((X - q @ factors) ** 2).sum() + (q * (1 - q)).sum(axis=0) @ (factors**2).sum(axis=1)


def elbo(X, q, params):
    priors, factors, variance = params
    switches = (xlogy(q, priors) + xlogy(1 - q, 1 - priors) + entr(q) + entr(1 - q)).sum()
    return switches - 0.5 * (X.size * np.log(2 * np.pi * variance) + squared_errors(X, q, factors) / variance)


def fit(X, k, seed=0, **options):
    def e_step(params, q):
        priors, factors, variance = params
        for j, factor in enumerate(factors):
            others = q @ factors - np.outer(q[:, j], factor)
            q[:, j] = expit(logit(priors[j]) + (X - others - factor / 2) @ factor / variance)
        return elbo(X, q, params), q

    def m_step(q, params):
        factors = np.linalg.solve(q.T @ q + np.diag((q * (1 - q)).sum(axis=0)), q.T @ X)
        return q.mean(axis=0), factors, squared_errors(X, q, factors) / X.size

    q = np.random.default_rng(seed).random((len(X), k))
    return fastem.run_em(e_step, m_step, m_step(q, None), carry=q, **options)


def simulate(n=400, k=3, d=12, noise=0.4, seed=0):
    rng = np.random.default_rng(seed)
    factors = rng.normal(size=(k, d))
    return (rng.random((n, k)) < 0.4) @ factors + noise * rng.normal(size=(n, d)), factors


if __name__ == "__main__":
    result = fit(simulate()[0], 3)
    print(f"ELBO {result.history[-1]:.2f} in {result.n_passes} passes; noise {result.params[2] ** 0.5:.3f} (true 0.4)")
