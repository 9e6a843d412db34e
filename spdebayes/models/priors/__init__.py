"""Prior terms: bases, spectra, and the variances that hyperparameters give them."""
