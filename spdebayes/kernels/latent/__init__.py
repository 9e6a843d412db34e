"""Kernels of latent Gaussian models with a sparse precision. Each works on eight chains at once."""
