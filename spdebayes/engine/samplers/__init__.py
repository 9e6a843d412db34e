"""The samplers, and what they tune. `engine.select` chooses among them."""
