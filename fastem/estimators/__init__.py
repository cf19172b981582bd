"""The scikit-learn classes: they validate, call the loop, and expose fitted attributes."""
