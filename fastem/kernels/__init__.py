"""Compiled code: SIMD lanes, tiles, the one sweep, and threads. It knows numbers, not models."""
