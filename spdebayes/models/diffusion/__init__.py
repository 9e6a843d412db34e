"""Scalar diffusions dX = b dt + sigma dW, reflected at two walls or on a circle, seen at discrete times.

The unknown fields are g = ln sigma**-2 and H = ln mu + constant, where mu is the invariant density.
Then b = sigma**2 (H' - g') / 2.
"""
