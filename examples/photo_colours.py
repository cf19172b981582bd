"""Fit 8 colours to the 273,280 pixels of a photograph, beside scikit-learn. It needs Pillow.

The photograph is scikit-learn's china.jpg, by danielbuechele on Flickr (CC BY 2.0).
"""

import time

import numpy as np
from sklearn import datasets, mixture

import fastem

pixels = datasets.load_sample_image("china.jpg").reshape(-1, 3)
X = pixels + np.random.default_rng(0).uniform(-0.5, 0.5, pixels.shape)  # undo the rounding to whole numbers


def timed(module):
    start = time.perf_counter()
    model = module.GaussianMixture(8, random_state=0).fit(X)
    return model, time.perf_counter() - start


print(f"The first fit, which compiles the kernels unless they are cached, took {timed(fastem)[1]:.1f} s.\n")
(ours, our_time), (theirs, their_time) = timed(fastem), timed(mixture)
print(ours.summary(), end="\n\n")
print(f"fastem        {our_time:6.2f} s   mean log-likelihood {ours.score(X):.4f}")
print(f"scikit-learn  {their_time:6.2f} s   mean log-likelihood {theirs.score(X):.4f}")
print(f"fastem was {their_time / our_time:.0f} times as fast.")
