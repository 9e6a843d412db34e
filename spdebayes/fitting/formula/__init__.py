"""What `fit` chooses for a formula: each explanation of the data is a model, and their evidence decides."""
