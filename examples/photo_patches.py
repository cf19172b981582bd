"""Fit 10,000 components to a million 8 x 8 patches, from the colour channels of scikit-learn's two photographs.

Usage: python examples/photo_patches.py [COMPONENTS [PATCHES]]. It needs Pillow.
The photographs are by danielbuechele and vultilion on Flickr (CC BY 2.0).
"""

import sys
import time

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.datasets import load_sample_images

import fastem


def patches(photographs, count, rng):
    """Different ones, with noise that undoes the rounding of each pixel."""
    windows = sliding_window_view(photographs, (8, 8), axis=(1, 2))
    places = rng.choice(np.prod(windows.shape[:4]), count, replace=False)
    chosen = windows[np.unravel_index(places, windows.shape[:4])].reshape(count, 64)
    return chosen + rng.random(chosen.shape, np.float32)


def main(k=10_000, n=1_000_000):
    rng = np.random.default_rng(0)
    photographs = np.stack(load_sample_images().images)
    is_unseen = np.arange(photographs.shape[2]) // 32 % 5 == 2  # in stripes, since neighbouring patches overlap
    X = patches(photographs[:, :, ~is_unseen], n, rng)
    unseen = patches(photographs[:, :, is_unseen], n // 20, rng)
    for components in k // 100, k:
        start = time.perf_counter()
        model = fastem.GaussianMixture(components, covariance_type="diag", random_state=0).fit(X)
        seconds = time.perf_counter() - start
        score = model.score(unseen)
        print(f"{components} components: {seconds:.0f} s, {model.n_iter_} iterations, {score:.1f} nats an unseen patch")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
