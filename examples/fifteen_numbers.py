"""Two Gaussians for 15 numbers (Li Hang, Statistical Learning Methods), written out by hand."""

import numpy as np
from scipy.stats import norm

import fastem

X = np.array([-67, -48, 6, 8, 14, 16, 23, 24, 28, 29, 41, 49, 56, 60, 75.0])[:, None]


def e_step(params):
    weights, means, variances = params
    joint = weights * norm.pdf(X, means, np.sqrt(variances))
    return np.log(joint.sum(axis=1)).sum(), joint / joint.sum(axis=1, keepdims=True)


def m_step(r, params):
    counts = r.sum(axis=0)
    means = (r * X).sum(axis=0) / counts
    return counts / len(X), means, (r * (X - means) ** 2).sum(axis=0) / counts


def fit(**options):
    by_sign = np.hstack([X < 0, X > 0]).astype(float)
    return fastem.run_em(e_step, m_step, m_step(by_sign, None), **options)


if __name__ == "__main__":
    for name, values in zip(("weights", "means", "variances"), fit().params, strict=True):
        print(name, values.round(4))
