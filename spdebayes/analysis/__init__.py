"""Bounds, exact laws, quantiles, Laplace error, plots and the report."""
