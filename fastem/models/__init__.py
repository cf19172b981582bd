"""Whole models: components and a mixing, with flat parameters for the loop."""
