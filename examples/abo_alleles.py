"""Allele frequencies from ABO blood groups, where groups A and B each hide two genotypes."""

import numpy as np

import fastem

A, B, AB, OO = COUNTS = np.array([186, 38, 13, 284])


def e_step(frequencies):
    a, b, o = frequencies
    groups = np.array([a * a + 2 * a * o, b * b + 2 * b * o, 2 * a * b, o * o])
    return COUNTS @ np.log(groups), (A * a * a / groups[0], B * b * b / groups[1])


def m_step(homozygous, frequencies):
    aa, bb = homozygous
    alleles = np.array([A + aa + AB, B + bb + AB, (A - aa) + (B - bb) + 2 * OO])
    return alleles / alleles.sum()


def fit(**options):
    return fastem.run_em(e_step, m_step, np.array([0.3, 0.2, 0.5]), **options)


if __name__ == "__main__":
    print("A, B, O =", fit().params.round(4))
