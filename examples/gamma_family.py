"""A family of your own, in plain NumPy: independent gamma columns."""

import numpy as np
from scipy.special import digamma, gammaln, polygamma

import fastem


class Gamma(fastem.ExponentialFamily):
    def statistics(self, X):
        return np.hstack([X, np.log(X)])

    def shape_and_rate(self, means):
        mean, mean_log = np.split(means, 2, axis=-1)
        gap = np.log(mean) - mean_log
        shape = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
        for _ in range(3):  # Newton's method on log(shape) - digamma(shape) = gap
            shape -= (np.log(shape) - digamma(shape) - gap) / (1 / shape - polygamma(1, shape))
        return shape, shape / mean

    def natural(self, means):
        shape, rate = self.shape_and_rate(means)
        return np.hstack([-rate, shape - 1]), (gammaln(shape) - shape * np.log(rate)).sum(axis=1)

    def sample(self, means, n_samples, rng):
        shape, rate = self.shape_and_rate(means)
        return rng.gamma(shape, 1 / rate, (n_samples, len(shape)))


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    X = np.r_[rng.gamma(2, 1, 6000), rng.gamma(30, 0.5, 4000)][:, None]
    model = fastem.Mixture(Gamma(), 2, random_state=0).fit(X)
    print("weights", model.weights_.round(3), "shapes", Gamma().shape_and_rate(model.means_)[0].ravel().round(2))
