"""Times 21cmFAST 3.3.1 beside spinflip's sub-grid simulator, on one thread.

    micromamba create -n fast -c conda-forge 21cmfast=3.3.1 'matplotlib-base<3.9'
    micromamba run -n fast python benches/reionisation_peers.py --cells 128

spinflip runs whole designs. 21cmFAST shares no work between points once its density field is made,
so it runs a few points across the ranges and their mean time is scaled to the design. Its time ends
at the brightness cube, and it writes nothing to disk; spinflip's also includes the power spectrum.
"""

import argparse
import json
import math
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

ZETA = (18.0, 200.0)
LOG10_M_MIN = (math.log10(1.09e9), math.log10(1.19e11))
REDSHIFT = 9.01
# 21cmFAST takes its lightest halo as a virial temperature. This is that of 1.09e9 Msun at REDSHIFT.
LOG10_T_VIR = 4.707594


def time_spinflip(cells: int, profile: str) -> list[tuple[str, int, float]]:
    """The name, the number of points and the CPU seconds of each job."""
    command = ["cargo", "bench", "--quiet", "--profile", profile, "--bench", "reionisation", "--"]
    command += ["--job", "density,grid,hammersley", "--cells", str(cells), "--threads", "1"]
    output = subprocess.check_output(command, cwd=Path(__file__).parent.parent, text=True)
    jobs = map(json.loads, output.splitlines())
    return [(job["job"], job["points"], job["cpu_seconds"]) for job in jobs]


def time_21cmfast(cells: int, points: int, scratch: str) -> tuple[float, float]:
    """The CPU seconds of the density field, and the mean of one point."""
    import py21cmfast as fast  # type: ignore[import-not-found]

    print(f"21cmFAST {fast.__version__} at {cells}³, scaled from {points} points")
    uncached = {"write": False, "regenerate": True, "direc": scratch}
    start = time.process_time()
    initial = fast.initial_conditions(
        user_params={
            "BOX_LEN": 215.0,
            "HII_DIM": cells,
            "DIM": 3 * cells,
            "N_THREADS": 1,
            "USE_INTERPOLATION_TABLES": True,
        },
        cosmo_params={
            "hlittle": 0.6704,
            "OMm": 0.3183,
            "OMb": 0.04902,
            "SIGMA_8": 0.8347,
            "POWER_INDEX": 0.9619,
        },
        random_seed=1,
        **uncached,
    )
    density = fast.perturb_field(redshift=REDSHIFT, init_boxes=initial, **uncached)
    density_seconds = time.process_time() - start

    start = time.process_time()
    for point in range(points):
        zeta = ZETA[0] + (ZETA[1] - ZETA[0]) * (point * 0.618 % 1.0)
        decades = (LOG10_M_MIN[1] - LOG10_M_MIN[0]) * point / points
        ionised = fast.ionize_box(
            astro_params={
                "HII_EFF_FACTOR": zeta,
                "ION_Tvir_MIN": LOG10_T_VIR + 2 / 3 * decades,
                "R_BUBBLE_MAX": 20.0,
            },
            perturbed_field=density,
            init_boxes=initial,
            N_POISSON=-1,
            **uncached,
        )
        fast.brightness_temperature(ionized_box=ionised, perturbed_field=density, **uncached)
        m_min, neutral = 10 ** (LOG10_M_MIN[0] + decades), ionised.xH_box.mean()
        print(f"  zeta {zeta:5.1f}  M_min {m_min:.2e}  x_HI {neutral:.3f}")
    return density_seconds, (time.process_time() - start) / points


def main() -> None:
    """Prints both programs' CPU seconds and their ratio, for each job."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--cells", type=int, default=128, help="cells along a side")
    parser.add_argument("--points", type=int, default=8, help="points that 21cmFAST runs")
    parser.add_argument("--profile", default="bench", help="the Cargo profile of spinflip")
    options = parser.parse_args()
    if options.points < 1:
        parser.error("--points must be at least 1")

    ours = time_spinflip(options.cells, options.profile)
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        density, per_point = time_21cmfast(options.cells, options.points, scratch)
    print(f"{'CPU seconds':12}{'21cmFAST':>10}{'spinflip':>10}{'ratio':>8}")
    for job, points, seconds in ours:
        theirs = density if job == "density" else per_point * points
        print(f"{job:12}{theirs:10.2f}{seconds:10.2f}{theirs / seconds:8.1f}")


if __name__ == "__main__":
    main()
