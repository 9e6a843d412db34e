"""The MAP, Gaussians about it, and the evidence."""
