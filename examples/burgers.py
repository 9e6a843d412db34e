"""The initial condition of Burgers' equation, u_t + u u_x = viscosity u_xx, from noisy values at later times."""

import jax
import jax.numpy as jnp

import spdebayes


def solve(initial, viscosity, steps=50):
    """u at every third point at five times up to t = 0.25, by Heun's method, with diffusion taken exactly."""
    k, dt = 2 * jnp.pi * jnp.arange(len(initial) // 2 + 1), 0.25 / steps
    decay = jnp.exp(-viscosity * k**2 * dt)

    def advection(spectrum):
        return -0.5j * dt * k * jnp.fft.rfft(jnp.fft.irfft(spectrum) ** 2)

    def step(spectrum, _):
        first = advection(spectrum)
        spectrum = decay * (spectrum + first / 2) + advection(decay * (spectrum + first)) / 2
        return spectrum, spectrum

    spectra = jax.lax.scan(step, jnp.fft.rfft(initial), length=steps)[1]
    return jnp.fft.irfft(spectra[steps // 5 - 1 :: steps // 5])[:, ::3]


def make(n, rng, points=32):
    """With no `data=`, they are simulated from the truth, with noise and viscosity at their medians."""
    field = spdebayes.Field(points, [0, 1 - 1 / points], domain=[0, 1], basis="fourier", mean=0, smoothness=2.5)
    unknown = {"noise": {"median": 0.05}, "parameters": {"viscosity": {"median": 0.03, "spread": 0.5}}}
    truth = "0.6*sin(2*pi*x) + 0.3*cos(4*pi*x)"
    return spdebayes.Model(field, forward=solve, truth=truth, derivatives="jax", **unknown)


if __name__ == "__main__":
    run = spdebayes.sample(make(None, None), seed=1, progress=True)
    print(run)
