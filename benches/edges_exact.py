"""The exact-likelihood posterior of specs/edges.toml: python edges_exact.py figure1_plotdata.csv"""

import sys

import numpy as np

SIGMA = 0.025
RANGES = {"amplitude": (0, 1.5), "centre": (60, 90), "width": (5, 40), "flatness": (0.5, 20)}
WALKERS, STEPS = 200, 1500

release = np.loadtxt(sys.argv[1], delimiter=",", skiprows=1)
frequency, _, sky = release[release[:, 1] > 0, :3].T
x = frequency / 75
FOREGROUNDS = {
    "edges-physical": [x**-2.5, x**-2.5 * np.log(x), x**-2.5 * np.log(x) ** 2, x**-4.5, x**-2],
    "edges-polynomial": [x ** (order - 2.5) for order in range(5)],
}
low, high = np.array(list(RANGES.values())).T


def chi2(points: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """With flat priors on the foreground's terms, marginalising them is projecting them out."""
    amplitude, centre, width, flatness = np.clip(points, low, high).T[:, :, None]
    shape = 4 * ((frequency - centre) / width) ** 2 * np.log(-np.log((1 + np.exp(-flatness)) / 2) / flatness)
    residual = sky + amplitude * np.expm1(-flatness * np.exp(shape)) / np.expm1(-flatness)
    residual -= residual @ basis @ basis.T
    is_within = np.all((low <= points) & (points <= high), axis=1)
    return np.where(is_within, np.sum((residual / SIGMA) ** 2, axis=1), np.inf)


def sample(basis: np.ndarray) -> np.ndarray:
    """Goodman and Weare's stretch moves, from around the trough. The first third is dropped."""
    random = np.random.default_rng(1)
    walkers = random.normal([0.8, 78, 19, 5], [0.1, 0.2, 0.2, 0.5], (2, WALKERS, 4))
    misfits, chain = np.array([chi2(half, basis) for half in walkers]), []
    for step in range(2 * STEPS):
        own, other = step % 2, walkers[1 - step % 2, random.integers(WALKERS, size=WALKERS)]
        stretch = (random.random(WALKERS) + 1) ** 2 / 2
        moved = other + stretch[:, None] * (walkers[own] - other)
        misfit = chi2(moved, basis)
        taken = np.log(random.random(WALKERS)) < 3 * np.log(stretch) + (misfits[own] - misfit) / 2
        walkers[own, taken], misfits[own, taken] = moved[taken], misfit[taken]
        chain.append(walkers[own].copy())
    return np.concatenate(chain[len(chain) // 3 :])


for foreground, terms in FOREGROUNDS.items():
    samples = sample(np.linalg.qr(np.transpose(terms))[0])
    for name, (low95, high95) in zip(RANGES, np.quantile(samples, [0.025, 0.975], axis=0).T, strict=True):
        print(f"{foreground} {name}: {low95:.3f} to {high95:.3f}")
