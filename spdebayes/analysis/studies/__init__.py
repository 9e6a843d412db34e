"""Contraction studies: Definition 2.1 over sample sizes and simulated data sets."""
