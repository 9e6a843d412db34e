"""How far a posterior is from its Laplace approximation, and its evidence."""
