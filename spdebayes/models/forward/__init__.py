"""Forward maps: from coefficients to what the data measure, and back."""
