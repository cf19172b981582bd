"""The recursions of a Markov chain, between any kernel's log densities and its sums."""
