"""The policy of `fit`: from a table to a resolved model, and checks of the fit. Models never import it."""
