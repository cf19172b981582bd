"""The models. A family says what its parameters are, which kernel gives its statistics, and what its M-step is."""
