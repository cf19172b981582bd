"""Draw the bound touching the likelihood as EM climbs. Usage: python bound_figure.py FILE"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from fastem import GaussianMixture

rng = np.random.default_rng(0)
X = np.r_[rng.normal(0, 1, 100), rng.normal(2.5, 1, 100)][:, None]


def mixture(mean):
    """Only the second mean is free."""
    return GaussianMixture.from_parameters([0.5, 0.5], [[0], [mean]], [1, 1], "spherical")


grid, mean = np.linspace(-0.8, 3.8, 100), -0.3
_, ax = plt.subplots(figsize=(6.4, 4), layout="constrained")
likelihood = [mixture(m).elbo(X).log_likelihood for m in grid]
ax.plot(grid, likelihood, color="black", label="log-likelihood")
for step in range(3):
    q = mixture(mean).predict_proba(X)
    ax.plot(grid, [mixture(m).elbo(X, q).elbo for m in grid], color=f"C{step}", label=f"ELBO after E-step {step + 1}")
    ax.plot(mean, mixture(mean).elbo(X).elbo, "o", color=f"C{step}")
    mean = np.average(X[:, 0], weights=q[:, 1])
    ax.vlines(mean, mixture(mean).elbo(X, q).elbo, mixture(mean).elbo(X).elbo, color=f"C{step}", linestyle=":")
ax.set(xlabel="the second mean", ylabel="nats", ylim=(min(likelihood) - 10, max(likelihood) + 15))
ax.legend()
plt.savefig(sys.argv[1] if len(sys.argv) > 1 else "bound.png", dpi=110)
