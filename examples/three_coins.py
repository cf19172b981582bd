"""Three coins: a hidden toss picks which of two coins is thrown (Li Hang, Statistical Learning Methods)."""

import numpy as np

import fastem

TOSSES = np.array([1, 1, 0, 1, 0, 0, 1, 0, 1, 1])


def e_step(params):
    pi, p, q = params
    first = pi * np.where(TOSSES, p, 1 - p)
    either = first + (1 - pi) * np.where(TOSSES, q, 1 - q)
    return np.log(either).sum(), first / either


def m_step(first, params):
    return first.mean(), np.average(TOSSES, weights=first), np.average(TOSSES, weights=1 - first)


def fit(start=(0.4, 0.6, 0.7), **options):
    return fastem.run_em(e_step, m_step, start, **options)


if __name__ == "__main__":
    print("pi, p, q =", np.round(fit().params, 4))
