"""Likelihoods of the function models, one in each file."""
