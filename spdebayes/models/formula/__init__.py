"""Models that a formula describes: sums of smooths, linear terms and group effects, with a sparse prior."""
