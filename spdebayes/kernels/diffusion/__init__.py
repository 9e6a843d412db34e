"""The log-likelihood of a diffusion's transitions and its gradient, eight chains at a time.

Everything is in the coordinate s of a mesh on [0, 1]. With p the transition density, the kernels sum
ln(K + floor) over weighted pairs of points, where K(x, y) = p(x, y) sqrt(mu(x) / mu(y)) is symmetric.
Fields come as packs (field, node), at six Gauss nodes in each cell. A name that ends in `_bar` is the
derivative of that sum with respect to the quantity so named.
"""
