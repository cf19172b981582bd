"""Genetic linkage (Dempster, Laird and Rubin, 1977): the first of four cells hides two."""

import numpy as np

import fastem

COUNTS = np.array([125, 18, 20, 34])


def e_step(theta):
    cells = np.array([2 + theta, 1 - theta, 1 - theta, theta]) / 4
    return COUNTS @ np.log(cells), COUNTS[0] * theta / (2 + theta)


def m_step(hidden, theta):
    return (hidden + COUNTS[3]) / (hidden + COUNTS[1:].sum())


def fit(**options):
    return fastem.run_em(e_step, m_step, 0.5, **options)


if __name__ == "__main__":
    print(f"theta = {fit().params:.7f}")
