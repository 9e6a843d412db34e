"""How often `fit`'s 95% bands hold a known curve: `python -m validation.fit_bands [SCENARIO...]`."""

import argparse

import numpy as np

import spdebayes
from tests.scenarios import SCENARIOS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(SCENARIOS))
    parser.add_argument("--rows", type=int, default=400)
    parser.add_argument("--replicates", type=int, default=40)
    options, x = parser.parse_args(), np.linspace(0.1, 0.9, 161)
    print(f"{'scenario':22}{'sound':>7}{'pointwise':>16}{'simultaneous':>14}")
    for name in options.names:
        pointwise, whole = [], []
        for seed in range(options.replicates):
            kind, keys, truth = SCENARIOS[name](np.random.default_rng(seed), options.rows)
            if (fit := spdebayes.fit(kind, at=x, seed=seed, **keys)).reliable:
                band, true = fit.band, truth(x)
                pointwise.append(np.mean((band.lower <= true) & (true <= band.upper)))
                whole.append(np.all((band.simultaneous_lower <= true) & (true <= band.simultaneous_upper)))
        error = np.std(pointwise) / np.sqrt(len(pointwise))
        print(
            f"{name:22}{len(whole):7}{np.mean(pointwise):8.3f} ± {error:.3f}{np.mean(whole):14.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
