"""The initial condition of Burgers' equation, u_t + u u_x = viscosity u_xx, from later noisy values."""

import jax.numpy as jnp
from jax import Array, lax

import spdebayes


def solve(initial: Array, viscosity: Array, steps: int = 25) -> Array:
    """u at every other point, at five times up to 0.25: Heun's method, with diffusion taken exactly."""
    k, dt = 2 * jnp.pi * jnp.arange(len(initial) // 2 + 1), 0.25 / steps
    decay = jnp.exp(-viscosity * k**2 * dt)

    def advection(spectrum: Array) -> Array:
        return -0.5j * dt * k * jnp.fft.rfft(jnp.fft.irfft(spectrum) ** 2)

    def step(spectrum: Array, _: None) -> tuple[Array, Array]:
        first = advection(spectrum)
        spectrum = decay * (spectrum + first / 2) + advection(decay * (spectrum + first)) / 2
        return spectrum, spectrum

    spectra = lax.scan(step, jnp.fft.rfft(initial), length=steps)[1]
    return jnp.fft.irfft(spectra[steps // 5 - 1 :: steps // 5])[:, ::2]


model = spdebayes.Model(
    spdebayes.Field(32, window=[0, 31 / 32], domain=[0, 1], basis="fourier", mean=0, length=0.2),
    forward=solve,
    derivatives="jax",
    noise={"median": 0.05, "spread": 1},
    parameters={"viscosity": {"median": 0.03, "spread": 0.5}},
    truth="exp(-30*(x - 0.4)**2) - 0.7*exp(-80*(x - 0.7)**2)",  # with no data=, they are simulated from it
)

if __name__ == "__main__":
    print(spdebayes.predict(spdebayes.sample(model, seed=1, progress=True)))
