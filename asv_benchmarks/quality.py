"""How good the default fit is: its agreement with known classes, and its density on rows that it has not seen."""

import warnings

import numpy as np
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score

import fastem

from . import workloads
from .measures import unit


def simulated(n, d, sizes, spread):
    """Correlated clusters with these shares of the rows."""
    rng, k = np.random.default_rng(0), len(sizes)
    labels = rng.choice(k, max(n // workloads.SHRINK, 5 * k), p=np.divide(sizes, sum(sizes)))
    roots = np.eye(d) + 0.4 * rng.normal(size=(k, d, d)) / np.sqrt(d)
    noise = np.einsum("nij,nj->ni", roots[labels], rng.normal(size=(len(labels), d)))
    return spread * rng.normal(size=(k, d))[labels] + noise, labels


def digits():
    """Whole numbers reward narrow components, so the rounding is undone."""
    X, labels = datasets.load_digits(return_X_y=True)
    return X + np.random.default_rng(0).uniform(-0.5, 0.5, X.shape), labels


DATA = {
    "iris": lambda: datasets.load_iris(return_X_y=True),
    "wine": lambda: datasets.load_wine(return_X_y=True),
    "breast cancer": lambda: datasets.load_breast_cancer(return_X_y=True),
    "digits": digits,
    "wide": lambda: simulated(500, 50, [1] * 4, 0.8),
    "many": lambda: simulated(30_000, 3, [1] * 100, 20),
    "rare": lambda: simulated(200_000, 5, [1000] * 3 + [1] * 4, 10),
}


class GateQuality:
    """Means over three splits, in which a fifth of the rows is held out.

    asv takes a rise by some factor for a regression, so each figure is above 0, and lower is better.
    """

    params = [list(DATA)]
    param_names = ["data"]

    def setup_cache(self):
        return {name: figures_of(name) for name in DATA}

    @unit("1.1 - ARI")
    def track_disagreement(self, figures, name):
        return 1.1 - figures[name][0]

    @unit("exp(-nats a row)")
    def track_held_out_perplexity(self, figures, name):
        return np.exp(-figures[name][1])


def figures_of(name):
    """The adjusted Rand index, and the held-out log density."""
    warnings.simplefilter("ignore")
    X, labels = DATA[name]()
    figures = []
    for seed in range(3):
        train, test = np.split(np.random.default_rng(seed).permutation(len(X)), [len(X) * 4 // 5])
        model = fastem.GaussianMixture(len(set(labels)), random_state=seed).fit(X[train])
        figures.append((adjusted_rand_score(labels, model.predict(X)), model.score(X[test])))
    return np.mean(figures, axis=0)
