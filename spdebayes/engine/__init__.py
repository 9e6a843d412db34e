"""Targets, Laplace coordinates, samplers and their diagnostics. Nothing here knows of a model."""
