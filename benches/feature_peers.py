"""Does the job of a spec as a notebook would, with NumPy, SciPy, scikit-learn, JAX or Keras.

`features.py` calls this. It prints the seconds that the work took once the imports were done.

    python feature_peers.py simulate|run|jax|keras|fit SPEC
"""

from __future__ import annotations

import importlib
import sys
import time
import tomllib
from pathlib import Path
from typing import Any

import numpy as np
import train_peers
from numpy.typing import NDArray

Array = NDArray[np.float64]
Table = dict[str, Any]
Columns = dict[str, Any]

HISTORY = Path(__file__).parent.parent / "src/physics/data/thermal-history.csv"
# Collision rates with atoms and with electrons, in cm³/s against K.
ATOMS = np.array(
    "1 1.38e-13 2 1.43e-13 4 2.71e-13 6 6.6e-13 8 1.47e-12 10 2.88e-12 15 9.1e-12 20 1.78e-11 25 2.73e-11 "
    "30 3.67e-11 40 5.38e-11 50 6.86e-11 60 8.14e-11 70 9.25e-11 80 1.02e-10 90 1.11e-10 100 1.19e-10 "
    "200 1.75e-10 300 2.09e-10 500 2.56e-10 700 2.91e-10 1000 3.31e-10 2000 4.27e-10".split(),
    dtype=float,
)
ELECTRONS = np.array(
    "1 2.39e-10 2 3.37e-10 5 5.3e-10 10 7.46e-10 20 1.05e-9 50 1.63e-9 100 2.26e-9 200 3.11e-9 500 4.59e-9 "
    "1000 5.92e-9 2000 7.15e-9".split(),
    dtype=float,
)
# Blocks of this many rows stay in the processor's cache, which makes NumPy fastest.
BLOCK = 32
RANDOM = np.random.default_rng(0)


def design(method: str, rows: int, dimensions: int) -> Array:
    """Points in the unit cube."""
    from scipy.stats import qmc

    if method == "grid":
        side = np.linspace(0, 1, int(rows ** (1 / dimensions) + 1e-9))
        return np.stack(np.meshgrid(*[side] * dimensions), -1).reshape(-1, dimensions)
    if method == "hammersley":
        return np.column_stack([np.arange(rows) / rows, design("halton", rows, dimensions - 1)])
    if method == "random":
        return RANDOM.random((rows, dimensions))
    engine = {"latin-hypercube": qmc.LatinHypercube, "halton": qmc.Halton, "sobol": qmc.Sobol}[method]
    return np.asarray(engine(dimensions, scramble=method == "latin-hypercube").random(rows))


class Sky:
    """The signal and the corruptions of a spec."""

    def __init__(self, spec: Table) -> None:
        from scipy.interpolate import CubicSpline

        axis, self.spec = spec["axis"], spec
        self.nu = np.linspace(axis["from"], axis["to"], axis["channels"])
        self.z = z = 1420.4057 / self.nu - 1
        redshifts, temperatures, electrons = np.loadtxt(HISTORY, delimiter=",", skiprows=2).T
        self.cold, self.cmb = CubicSpline(redshifts, temperatures)(z), 2.7255 * (1 + z)
        self.electrons = np.interp(z, redshifts, electrons)
        self.per_rate = 1.8894062e-7 * (1 + z) ** 3 * 0.068 / (2.85e-15 * self.cmb)
        self.hot = 0.02666322 * ((1 + z) / 10) ** 2 * np.sqrt(309.5911 / (0.3089 * (1 + z) ** 3 + 0.6911))

    def signal(self, p: Columns) -> Array:
        """The signals of some rows, in K."""
        if self.spec["signal"]["model"] == "flattened-gaussian":
            tau = p["flatness"]
            shape = np.log(-np.log((1 + np.exp(-tau)) / 2) / tau) * 4 / p["width"] ** 2
            depth = tau * np.exp(shape * (self.nu - p["centre"]) ** 2)
            return np.asarray(p["amplitude"] / np.expm1(-tau) * (1 - np.exp(-depth)))
        j, t, x = (0.5 + 0.5 * np.tanh((p[f"{n}_z0"] - self.z) / p[f"{n}_dz"]) for n in "JTX")
        gas = self.cold + 1000 * t
        rate = np.interp(gas, ATOMS[::2], ATOMS[1::2])
        rate += self.electrons * np.interp(gas, ELECTRONS[::2], ELECTRONS[1::2])
        coupling = self.per_rate * rate + 129.0252 / (1 + self.z) * j
        return np.asarray(self.hot * (1 - x) * coupling / (1 + coupling) * (1 - self.cmb / gas))

    def observe(self, p: Columns, signal: Array, noisy: bool = True) -> Array:
        """The same rows after every corruption."""
        slots, sky = self.spec.get("corruptions", {}), signal
        if "foreground" in slots:
            x, log = self.nu / 75, np.log10(self.nu / 80)
            if "a0" in p:
                foreground = np.exp(
                    np.log(10) * (p["a0"] + log * (p["a1"] + log * (p["a2"] + log * p["a3"])))
                )
            else:
                terms = x ** (np.arange(5)[:, None] - 2.5)
                foreground = np.hstack([p[f"b{n}"] for n in range(5)]) @ terms
            if "beam" in slots:
                foreground *= 1 + 1e-4 * np.sin(2 * np.pi * self.nu / 12.5)
            sky = sky + foreground
        if "noise" in slots and noisy:
            sky = sky + self.sigma(sky) * RANDOM.standard_normal(sky.shape)
        return sky

    def sigma(self, sky: Array) -> Any:
        """The size of the noise."""
        if self.spec["corruptions"]["noise"]["model"] == "white":
            return 0.025
        return sky * ((self.nu[1] - self.nu[0]) * 1e6 * 3.6e6) ** -0.5


def library(spec: Table) -> tuple[Array, Array]:
    """The parameters and spectra of a table signal, on the spec's axis."""
    path, count = Path(spec["signal"]["path"]), len(spec["parameters"])
    if path.is_dir():
        return np.loadtxt(path / "parameters.csv", delimiter=",", skiprows=1), np.load(path / "signal.npy")
    rows = np.loadtxt(path, delimiter="," if path.suffix == ".csv" else None, skiprows=1)
    return rows[:, :count], rows[:, count:]


def dataset(spec: Table) -> tuple[Array, Array, Array]:
    """The parameters, the signals and the observations."""
    if spec["signal"]["model"] == "table":
        points, signals = library(spec)
        return points, signals, signals
    low, high = np.array(list(spec["parameters"].values())).T
    points = low + (high - low) * design(spec["sampler"]["method"], spec["sampler"]["samples"], len(low))
    sky = Sky(spec)
    signals, observed = np.empty((2, len(points), len(sky.nu)))
    block = BLOCK * max(1, 1024 // len(sky.nu))
    for rows in (slice(start, start + block) for start in range(0, len(points), block)):
        columns = dict(zip(spec["parameters"], points[rows].T[:, :, None], strict=True))
        signals[rows] = sky.signal(columns)
        observed[rows] = sky.observe(columns, signals[rows])
    return points, signals, observed


def simulate(spec: Table) -> None:
    """Write what `spinflip simulate` writes."""
    points, signals, observed = dataset(spec)
    np.savetxt("peer-parameters.csv", points, delimiter=",", header=",".join(spec["parameters"]))
    np.save("peer-signal.npy", signals)
    np.save("peer-observed.npy", observed)


def scaled_split(spec: Table) -> tuple[Array, Array, Array, Array]:
    """The scaled inputs and the targets, for training and for testing."""
    from sklearn import preprocessing as pre
    from sklearn.decomposition import PCA
    from sklearn.model_selection import train_test_split
    from sklearn.pipeline import make_pipeline

    model, (points, _, observed) = spec["models"]["main"], dataset(spec)
    names = list(spec["parameters"])
    targets = pre.minmax_scale(points[:, [names.index(name) for name in model.get("targets", names)]])
    x, x_test, y, y_test = train_test_split(observed, targets, test_size=spec["split"]["test"])
    steps = {
        "log": pre.FunctionTransformer(np.log10),
        "asinh": pre.FunctionTransformer(np.arcsinh),
        "min-max": pre.MinMaxScaler(),
        "standard": pre.StandardScaler(),
        "min-max-per-spectrum": pre.FunctionTransformer(lambda rows: pre.minmax_scale(rows, axis=1)),
        "standard-per-spectrum": pre.FunctionTransformer(lambda rows: pre.scale(rows, axis=1)),
    }
    # The covariance solver is faster, but loses the small components.
    scaler = make_pipeline(
        *(
            steps[step]
            if isinstance(step, str)
            else PCA(step["whiten"], whiten=True, svd_solver="randomized")
            for step in model["input_scaling"]
        )
    )
    return scaler.fit_transform(x), scaler.transform(x_test), y, y_test


def run(spec: Table) -> None:
    """Simulate, scale, fit and score with scikit-learn."""
    from sklearn import ensemble, linear_model, neighbors, svm

    x, x_test, y, y_test = scaled_split(spec)
    trees = {"n_estimators": spec["models"]["main"].get("regressor", {}).get("trees"), "min_samples_leaf": 2}
    regressor = {
        "ridge": linear_model.Ridge(),
        "nearest-neighbours": neighbors.KNeighborsRegressor(weights="distance"),
        "random-forest": ensemble.RandomForestRegressor(**trees),
        "extra-trees": ensemble.ExtraTreesRegressor(**trees),
        "boosted-trees": ensemble.HistGradientBoostingRegressor(
            max_iter=trees["n_estimators"], max_depth=6, max_leaf_nodes=None, min_samples_leaf=10
        ),
        "support-vector": svm.SVR(C=10, epsilon=0.1 * y.std()),
    }[spec["models"]["main"]["kind"]]
    regressor.fit(x, y.squeeze()).score(x_test, y_test.squeeze())


def train(spec: Table, peer: str) -> None:
    """Simulate, scale, and train a network."""
    x, _, y, _ = scaled_split(spec)
    model = spec["models"]["main"]
    widths = (x.shape[1], *(layer["width"] for layer in model["layers"]), y.shape[1])
    workload = train_peers.Workload(widths, tuple(layer["activation"] for layer in model["layers"]))
    job = train_peers.Job(workload, x.astype("f4"), y.astype("f4"), model["training"]["batch"], 1)
    train_peers.PEERS[peer][1](job)(model["training"]["epochs"], lambda: None)


def fit(spec: Table) -> None:
    """Find the best fit to each spectrum of `spectra.npy` with SciPy, from the middle of the ranges."""
    from scipy.optimize import least_squares

    sky, (low, high) = Sky(spec), np.array(list(spec["parameters"].values())).T

    def residuals(point: Array, spectrum: Array) -> Array:
        columns = dict(zip(spec["parameters"], point, strict=True))
        return np.asarray((sky.observe(columns, sky.signal(columns), False) - spectrum) / sky.sigma(spectrum))

    for spectrum in np.load("spectra.npy"):
        least_squares(residuals, (low + high) / 2, bounds=(low, high), x_scale=high - low, args=(spectrum,))


def main() -> None:
    """Do one job."""
    job, path = sys.argv[1:]
    modules = ["scipy.stats", "scipy.interpolate", "scipy.optimize"]
    if job not in ("simulate", "fit"):
        modules += [f"sklearn.{name}" for name in ("decomposition", "ensemble", "neighbors", "pipeline")]
    if job in train_peers.PEERS:
        train_peers.configure(job, 1)
        modules += train_peers.PEERS[job][0]
    for module in modules:
        importlib.import_module(module)
    start, spec = time.perf_counter(), tomllib.loads(Path(path).read_text())
    {"simulate": simulate, "run": run, "fit": fit}.get(job, lambda spec: train(spec, job))(spec)
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main()
