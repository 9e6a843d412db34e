"""Models of one unknown function, f(x) = mean + sum_k theta_k phi_k(x), in one or two dimensions."""
