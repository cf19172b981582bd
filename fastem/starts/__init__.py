"""Where EM begins: partitions of a sample, and a race between them."""
