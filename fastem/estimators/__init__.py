"""The scikit-learn classes. They check settings and data, call `solve`, and publish its result as attributes."""
