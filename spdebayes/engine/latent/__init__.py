"""Latent Gaussian models: a sparse prior precision with many hyperparameters, seen through the rows of a table."""
