"""Two Poisson rates for the daily death notices in The Times (Hasselblad, 1969). Plain EM crawls here."""

import numpy as np
from scipy.stats import poisson

import fastem

DEATHS = np.arange(10)
DAYS = np.array([162, 267, 271, 185, 111, 61, 27, 8, 3, 1])


def e_step(params):
    weight, *rates = params
    joint = np.array([[weight], [1 - weight]]) * poisson.pmf(DEATHS, np.c_[rates])
    return DAYS @ np.log(joint.sum(axis=0)), DAYS * joint / joint.sum(axis=0)


def m_step(days, params):
    return np.array([days[0].sum() / days.sum(), *(days @ DEATHS / days.sum(axis=1))])


def fit(start=(0.446294449877198, 5.34339807302639, 0.871351298268699), **options):
    return fastem.run_em(e_step, m_step, np.array(start), valid=lambda params: 0 < params[0] < 1, **options)


if __name__ == "__main__":
    for accelerate in (True, False):
        result = fit(accelerate=accelerate)
        print(f"accelerate={accelerate}: {result.params.round(5)} in {result.n_passes} passes")
