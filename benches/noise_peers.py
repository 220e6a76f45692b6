"""Times 21cmSense 3.0.0 beside the whole `spinflip simulate` process, for SKA-Low's core on one thread.

    python -m venv sense && sense/bin/pip install 21cmSense==3.0.0
    cargo build --release && sense/bin/python benches/noise_peers.py

Both track a field for 6 h on 180 days at z = 9.01, under the moderate wedge. 21cmSense's time leaves
out its imports and the reading of its layout. spinflip's runs from start to exit with an empty cache.
"""

import argparse
import os
import resource
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

REDSHIFT = 9.01
# This omega_m gives the H(z) of 21cmSense's cosmology, which has neutrinos and radiation.
SPEC = """
cosmology = {{ h = 0.6774, omega_m = 0.30971 }}
parameters.row = {{}}
axis = {{ unit = "1/Mpc", values = {k} }}
signal = {{ model = "table", path = "zeros.csv", redshift = {redshift} }}
corruptions.noise = {{ model = "interferometer", array = "ska-low", apply = "offset" }}
"""


def time_21cmsense() -> tuple[float, dict[float, float]]:
    """The CPU seconds, and the noise in mK² at each k in 1/Mpc up to the last k∥."""
    import py21cmsense as sense  # type: ignore[import-not-found]
    from astropy import units  # type: ignore[import-not-found]

    observatory = sense.Observatory.from_profile("SKA-LOW1-core")
    start = time.process_time()
    observation = sense.Observation(
        observatory=observatory,
        frequency=1420.40575177 / (1 + REDSHIFT) * units.MHz,
        time_per_day=6 * units.hour,
        track=6 * units.hour,
        lst_bin_size=6 * units.hour,
        n_days=180,
        bandwidth=8 * units.MHz,
        n_channels=82,
    )
    spectrum = sense.PowerSpectrum(observation=observation, foreground_model="moderate")
    noise = spectrum.calculate_sensitivity_1d(thermal=True, sample=False).value
    seconds = time.process_time() - start
    bins = zip(spectrum.k1d.value[:40] * observation.cosmo.h, noise[:40], strict=True)
    return seconds, {float(k): float(level) for k, level in bins if level < float("inf")}


def time_spinflip(binary: Path, k: list[float]) -> tuple[float, list[float]]:
    """The CPU seconds of the process, and the noise at each k."""
    import numpy as np

    def children_seconds() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "spec.toml").write_text(SPEC.format(k=k, redshift=REDSHIFT))
        (folder / "zeros.csv").write_text("row,0.01,10\n0,0,0\n1,0,0\n")
        command = [str(binary), "simulate", "spec.toml", "--out", "out", "--cache", "cache"]
        start = children_seconds()
        subprocess.check_output([*command, "--jobs", "1", "--quiet"], cwd=folder)
        return children_seconds() - start, np.load(folder / "out/observed.npy")[0].tolist()


def main() -> None:
    """Prints both programs' best CPU seconds, their ratio, and how far their results differ."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    built = Path(__file__).parent.parent / "target/release/spinflip"
    parser.add_argument("--binary", type=Path, default=built, help="the spinflip to time")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each program")
    options = parser.parse_args()
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    if not options.binary.is_file():
        parser.error(f"{options.binary} does not exist; build it, or give --binary")

    # NumPy reads these when it is imported.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    with warnings.catch_warnings(action="ignore"):
        peer_runs = [time_21cmsense() for _ in range(options.repeats)]
    theirs, expected = min(peer_runs, key=lambda run: run[0])
    binary = options.binary.resolve()
    ours, noise = min(time_spinflip(binary, list(expected)) for _ in range(options.repeats))
    gap = max(abs(a / b - 1) for a, b in zip(noise, expected.values(), strict=True))
    print(f"{'CPU seconds':12}{'21cmSense':>10}{'spinflip':>10}{'ratio':>8}")
    print(f"{'SKA core':12}{theirs:10.2f}{ours:10.3f}{theirs / ours:8.1f}")
    print(f"The noise differs by at most {gap:.2%} over {len(noise)} bins.")


if __name__ == "__main__":
    main()
