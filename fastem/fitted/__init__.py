"""Fitted mixtures as values, read from an estimator's public attributes. Users may set those, so all are checked."""
