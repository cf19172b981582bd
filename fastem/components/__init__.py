"""Kinds of component. Each says what its parameters are, which kernel gives its statistics, and what its M-step is."""
