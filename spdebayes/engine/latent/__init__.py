"""Latent Gaussian models: a sparse prior precision with many hyperparameters, seen through rows of data."""
