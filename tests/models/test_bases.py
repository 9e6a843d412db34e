import numpy as np
import pytest

from spdebayes.core.errors import InputError
from spdebayes.models.priors.bases import Eigenbasis, make_basis, unit_values
from spdebayes.models.priors.spectra import stationary_variances
from spdebayes.models.priors.wavelets import wavelet


@pytest.mark.parametrize("name", ["cosine", "sine", "fourier", "haar", "db4", "db10"])
@pytest.mark.parametrize("domain", [[-3, 5], [[0, 2], [1, 2]]])
def test_bases_are_orthonormal(name, domain):
    basis = make_basis(name, 13, domain)
    cells = 4096 if len(basis.domain) == 1 else 256
    axes = [low + (high - low) * (np.arange(cells) + 0.5) / cells for low, high in basis.domain]
    x = np.stack(np.meshgrid(*axes), -1).reshape(-1, len(axes))
    assert np.abs(basis.gram(x, np.full(len(x), 1 / len(x))) - np.eye(13)).max() < 1e-4


def test_high_modes_match_their_formulas():
    u = np.random.default_rng(0).random(50)
    assert np.allclose(unit_values("sine", u, 3000), unit_values("sqrt(2)*sin(k*pi*x)", u, 3000), atol=1e-10)
    assert np.allclose(unit_values("cosine", u, 9)[:, 8], np.sqrt(2) * np.cos(8 * np.pi * u))
    assert np.allclose(unit_values("fourier", u, 5)[:, 4], np.sqrt(2) * np.sin(4 * np.pi * u))


def test_db2_has_its_closed_form_values():
    root = np.sqrt(3)
    assert np.allclose(wavelet(2, np.array([1.0, 1.5, 2.0])), [(1 - root) / 2, root, -(1 + root) / 2])


@pytest.mark.parametrize("derivative", [1, 2])
def test_wavelet_derivatives_match_differences(derivative):
    t, h = np.arange(1, 19 * 8) / 8, 2.0**-12
    slope = (wavelet(10, t + h, derivative - 1) - wavelet(10, t - h, derivative - 1)) / (2 * h)
    assert np.abs(wavelet(10, t, derivative) - slope).max() < 1e-4 * np.abs(slope).max()


@pytest.mark.parametrize("name", ["cosine", "sine", "fourier"])
@pytest.mark.parametrize("domain", [[-8, 8], [[-8, 8], [-6, 6]]])
def test_spectra_give_their_covariance_functions(name, domain):
    basis = make_basis(name, 6000, domain)
    r = np.array([0, 0.3, 1, 2])
    values = basis.values(np.outer(r, np.eye(len(basis.domain))[0]))
    s = np.sqrt(5) * r / 0.9
    expected = {"matern": (1 + s + s**2 / 3) * np.exp(-s), "squared-exponential": np.exp(-(r**2) / 1.62)}
    for spectrum, correlation in expected.items():
        variances = stationary_variances(spectrum, basis, 2.0, 0.9, 2.5)
        assert np.allclose(values @ (variances * values[0]), 4 * correlation, atol=1e-3)


@pytest.mark.parametrize("dimension", [1, 2])
def test_an_eigenbasis_reproduces_its_covariance(dimension):
    sites = np.random.default_rng(1).random((30, dimension))
    covariance = np.exp(-np.linalg.norm(sites[:, None] - sites, axis=2))
    basis = Eigenbasis.of(covariance, sites, np.array([[0.0, 1.0]] * dimension))
    values = basis.values(sites)
    assert np.allclose(values * basis.variances @ values.T, covariance)
    assert np.isfinite(basis.values(np.zeros((1, dimension)))).all()


def test_bad_bases_are_named():
    with pytest.raises(InputError, match="did you mean 'cosine'"):
        make_basis("cosin", 4)
    with pytest.raises(InputError, match="positive semi-definite"):
        Eigenbasis.of(np.array([[1.0, 2], [2, 1]]), np.array([[0.0], [1]]), np.array([[0.0, 1]]))
