#!/usr/bin/env python3
"""Time every feature through the command line at three sizes, beside its peers, on one thread.

    pip install -r benches/requirements.txt && cargo build --release
    python benches/features.py [--only TEXT] [--fast PYTHON] [--sense PYTHON]

spinflip is timed as a whole process with an empty cache. A peer is timed as a whole process and
for its work alone, without its imports. The ratio is of the peer's work alone to spinflip's process.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BENCHES = Path(__file__).resolve().parent
Table = dict[str, Any]

TANH = {
    "J_z0": [9.27, 27.81],
    "X_z0": [4.34, 13.02],
    "T_z0": [4.89, 14.65],
    "J_dz": [1.65, 4.96],
    "T_dz": [1.41, 4.23],
    "X_dz": [1.42, 4.25],
}
SIGNALS: dict[str, Table] = {
    "tanh": TANH,
    "physical": {"fx_fxh": [0.03, 8], "f_star": [0.003, 0.01], "f_esc": [0.06, 0.19], "N_alpha": [9e3, 8e5]},
    "flattened-gaussian": {"amplitude": [0, 1.5], "centre": [60, 90], "width": [5, 40], "flatness": [1, 20]},
}
FOREGROUND = {"a0": [2.97, 3.64], "a1": [-2.45, -2.37], "a2": [-0.082, -0.079], "a3": [0.027, 0.03]}
SKY = {"foreground": {"model": "log-polynomial"}, "noise": {"model": "radiometer", "duration": "1000 h"}}
CORRUPTIONS: dict[str, tuple[Table, Table]] = {
    "log-polynomial": (FOREGROUND, {"foreground": SKY["foreground"]}),
    "edges-polynomial": (
        {f"b{n}": [0, 1000] for n in range(5)},
        {"foreground": {"model": "edges-polynomial"}},
    ),
    "radiometer": (FOREGROUND, SKY),
    "white": ({}, {"noise": {"model": "white", "sigma": "25 mK"}}),
    "beam": (FOREGROUND, SKY | {"beam": {"model": "ripple"}}),
    "ionosphere": (FOREGROUND | {"TEC": [5, 15]}, SKY | {"ionosphere": {"model": "layers"}}),
}
SCALINGS = ("log", "asinh", "min-max", "standard", "min-max-per-spectrum", "standard-per-spectrum")
WHITEN = ["log", {"whiten": 19}]


@dataclass(frozen=True)
class Timing:
    """One process."""

    seconds: float
    user_seconds: float
    mebibytes: float
    output: str


def timed(*command: str) -> Timing:
    """Run a command in the working folder, which must succeed."""
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        # GNU time measures the memory, since a child of Python would count Python's own.
        measured = ["/usr/bin/time", "-f", "%U %M", "-o", "usage", *command]
        if subprocess.call(measured, stdout=output, stderr=output):
            output.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{output.read()}")
        seconds, (user, kibibytes) = time.perf_counter() - start, Path("usage").read_text().split()
        output.seek(0)
        return Timing(seconds, float(user), int(kibibytes) / 1024, output.read())


def fastest(attempt: Callable[[], Timing]) -> Timing:
    """The best of three attempts, or one that is long enough to trust."""
    first = attempt()
    return first if first.seconds > 1 else min(first, attempt(), attempt(), key=lambda one: one.seconds)


def toml(value: object) -> str:
    """A value as TOML."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{json.dumps(key)} = {toml(item)}" for key, item in value.items()) + " }"
    return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value)


def write(spec: Table) -> None:
    """Make this the working folder's spec."""
    Path("spec.toml").write_text("".join(f"{key} = {toml(value)}\n" for key, value in spec.items()))


def spectra(rows: int, signal: str = "tanh", corruption: str | None = None, channels: int = 777) -> Table:
    """A spec without models."""
    parameters, corruptions = CORRUPTIONS[corruption] if corruption else ({}, {})
    return {
        "parameters": SIGNALS[signal] | parameters,
        "sampler": {"method": "random", "samples": rows},
        "axis": {"unit": "MHz", "from": 40, "to": 200, "channels": channels},
        "signal": {"model": signal},
        "corruptions": corruptions,
    }


def study(rows: int, **model: object) -> Table:
    """A spec with one model of spectra under foregrounds and noise."""
    split = {"test": 0.3, "validation": 0}
    return spectra(rows, corruption="radiometer") | {"split": split, "models": {"main": model}}


def layers(*widths: int, activation: str = "tanh") -> list[Table]:
    """Hidden layers."""
    return [{"width": width, "activation": activation} for width in widths]


@dataclass(frozen=True)
class Bench:
    """The jobs. Each yields its name, its size, spinflip's timing, and a peer's name and timing."""

    binary: str
    wanted: Callable[[str], object]
    scales: tuple[float, ...]

    def spinflip(self, *arguments: str) -> Timing:
        """Call the binary on one thread."""
        return timed(self.binary, *arguments, "--jobs", "1", "--quiet")

    def cold(self, command: str) -> Timing:
        """Run the spec with an empty cache."""
        for folder in (".spinflip", "out"):
            shutil.rmtree(folder, ignore_errors=True)
        return self.spinflip(command, "spec.toml", "--out", "out", "--allow-commands")

    def sizes(self, name: str, usual: int) -> list[int]:
        """The sizes at which a job runs: none if it is not wanted."""
        return [round(usual * scale) for scale in self.scales if self.wanted(name)]

    def compare(self, name: str, size: int, spec: Table, *peers: str) -> None:
        """Time a cold run of a spec, and each of the peers' jobs."""
        write(spec)
        ours = fastest(lambda: self.cold("run" if "models" in spec else "simulate"))
        for peer in peers:
            report(name, size, ours, peer, run_peer(peer))
        if not peers:
            report(name, size, ours)

    def cold_jobs(self) -> Iterator[tuple[str, int, Callable[[int], Table], tuple[str, ...]]]:
        """The name, the usual size, the spec and the peers of each job that starts from nothing."""

        def sampled(method: str) -> Callable[[int], Table]:
            return lambda n: spectra(n, channels=2) | {"sampler": {"method": method, "samples": n}}

        def modelled(**model: object) -> Callable[[int], Table]:
            return lambda n: study(n, **model)

        def simulated(signal: str, corruption: str | None) -> Callable[[int], Table]:
            return lambda n: spectra(n, signal, corruption)

        for method in ("random", "latin-hypercube", "hammersley", "halton", "sobol", "grid"):
            yield f"sampler {method}", 16_384, sampled(method), ("simulate",)
        for signal in SIGNALS:
            yield f"signal {signal}", 5000, simulated(signal, None), ("simulate",) * (signal != "physical")
        for name in CORRUPTIONS:
            yield f"corruption {name}", 5000, simulated("tanh", name), ("simulate",) * (name != "ionosphere")
        fit = {"kind": "nearest-neighbours", "targets": ["J_z0"]}
        for step in SCALINGS:
            yield f"scaling {step}", 5000, modelled(input_scaling=[step], kind="ridge"), ("run",)
        yield "scaling whiten", 5000, modelled(input_scaling=WHITEN, kind="ridge"), ("run",)
        yield "model nearest-neighbours", 5000, modelled(input_scaling=WHITEN, **fit), ("run",)
        for kind in ("random-forest", "extra-trees", "boosted-trees"):
            trees = fit | {"kind": kind, "regressor": {"trees": 200 if kind == "boosted-trees" else 20}}
            yield f"model {kind}", 3000, modelled(input_scaling=WHITEN, **trees), ("run",)
        kernel = fit | {"kind": "support-vector"}
        yield "model support-vector", 1000, modelled(input_scaling=WHITEN, **kernel), ("run",)
        odd = {"layers": layers(100, 37, 11), "training": {"epochs": 10, "batch": 50}}
        yield "model network", 5000, modelled(input_scaling=["standard"], **odd), ("jax-tuned",)
        yield "model posterior", 5000, modelled(input_scaling=WHITEN, kind="posterior", **odd), ()
        yield "model emulator", 5000, modelled(inputs=list(TANH), **odd), ()

    def features(self) -> None:
        """Every job that starts from nothing."""
        for name, usual, spec, peers in self.cold_jobs():
            for size in self.sizes(name, usual):
                self.compare(name, size, spec(size), *peers)

    def paper_jobs(self) -> None:
        """The two jobs of the global-signal paper whose size is given."""
        if self.wanted("paper signal-only study"):
            training = {"epochs": 100, "batch": 32}
            hidden = layers(64, activation="relu") + layers(27, 18)
            spec = study(10_000, input_scaling=["standard"], layers=hidden, training=training)
            spec |= spectra(10_000, channels=1024)
            self.compare("paper signal-only study", 10_000, spec, "jax-tuned", "keras")
        if self.wanted("paper spectra"):
            write(spectra(200_000, corruption="radiometer", channels=1024))
            ours, theirs = self.cold("simulate"), run_peer("simulate")
            report("paper spectra", 200_000, ours, "simulate", theirs)
            print(f"| … in user CPU time | | {ours.user_seconds:.2f} s | | | {theirs.user_seconds:.2f} s |")

    def formats(self) -> None:
        """A library read from each format."""
        import numpy as np

        for name, separator in {"a.csv": ",", "a.tsv": "\t", "a.txt": " ", "npy": ""}.items():
            label = f"table {name.split('.')[-1]}"
            for size in self.sizes(label, 1000):
                write(spectra(size))
                self.spinflip("simulate", "spec.toml", "--out", "npy")
                if separator:
                    points = np.loadtxt("npy/parameters.csv", delimiter=",", skiprows=1)
                    header = separator.join([*TANH, *map(str, np.linspace(40, 200, 777))])
                    rows = np.hstack([points, np.load("npy/signal.npy")])
                    np.savetxt(name, rows, delimiter=separator, header=header, comments="")
                spec = {"parameters": dict.fromkeys(TANH, {}), "axis": {"unit": "MHz"}}
                signal = {"signal": {"model": "table", "path": name, "unit": "K"}}
                self.compare(label, size, spec | signal, "simulate")

    def predictions(self) -> None:
        """`predict` with a network of the default shape, with and without the fit."""
        if not self.wanted("predict"):
            return
        spec = study(10_000, training={"epochs": 3, "redraws": 4})
        write(spec)
        self.cold("run")
        for name, sizes in {"predict": (1, 5000, 50_000), "predict and fit": (1, 20, 200)}.items():
            for size in sizes:
                write(spec | {"seed": 1, "sampler": {"method": "random", "samples": size}})
                self.spinflip("simulate", "spec.toml", "--out", "rows")
                shutil.copy("rows/observed.npy", "spectra.npy")
                flag = "--no-check" if name == "predict" else "--allow-outside"
                ours = fastest(lambda flag=flag: self.spinflip("predict", "out", "spectra.npy", flag))  # type: ignore[misc]
                if name == "predict":
                    example = BENCHES.parent / "examples/predict.py"
                    command = (sys.executable, str(example), "out/trial-0/main", "spectra.npy")
                    report(name, size, ours, "examples/predict.py", timed(*command))
                else:
                    report(name, size, ours, "fit", run_peer("fit"))

    def engine(self) -> None:
        """A study of many trainings with nothing to do, its plan, and its report."""
        for trials in self.sizes("rerun plan report", 11):
            spec = study(100, input_scaling=["standard"], layers=layers(4), training={"epochs": 1})
            spec |= spectra(100, channels=16) | {"trials": trials}
            methods = ["random", "latin-hypercube", "hammersley"]
            write(spec | {"sweep": {"sampler.method": methods, "sampler.samples": [50, 100, 200]}})
            cold, stages = self.cold("run"), self.write_snakefile()
            report("cold run of tiny stages", stages, cold)
            snakemake = (sys.executable, "-m", "snakemake", "--cores", "1", "--quiet", "all")
            for name, command, flags in (
                ("rerun", ("run", "--out", "out"), ()),
                ("plan", ("plan",), ("-n",)),
            ):
                ours = fastest(lambda command=command: self.spinflip(*command, "spec.toml"))  # type: ignore[misc]
                report(name, stages, ours, "Snakemake", timed(*snakemake, *flags))
            report("report", stages, self.spinflip("run", "spec.toml", "--out=out", "--set=description=new"))

    def write_snakefile(self) -> int:
        """Write the spec's graph for Snakemake, with every output up to date, and count its stages."""
        graph = timed(self.binary, "graph", "spec.toml").output
        parents: dict[int, list[str]] = {int(node): [] for node in re.findall(r"(\d+) \[", graph)}
        for parent, child in re.findall(r"(\d+) -> \D?(\d+)", graph):
            parents[int(child)].append(f"done/{parent}")
        Path("done").mkdir(exist_ok=True)
        for node in sorted(parents):
            Path(f"done/{node}").touch()
        Path("Snakefile").write_text(
            f"PARENTS = {parents}\nrule all:\n    input: 'done/{max(parents)}'\n"
            "rule stage:\n    input: lambda w: PARENTS[int(w.n)]\n    output: touch('done/{n}')\n"
        )
        return len(parents)


PEER_NAMES = {"simulate": "NumPy, SciPy", "run": "scikit-learn", "fit": "SciPy", "jax-tuned": "JAX"}


def run_peer(job: str) -> Timing:
    """Do the working folder's spec with Python's libraries."""
    return timed(sys.executable, "-Wignore", str(BENCHES / "feature_peers.py"), job, "spec.toml")


def report(name: str, size: int, ours: Timing, peer: str = "", theirs: Timing | None = None) -> None:
    """Print a row of the table."""
    cells = [name, f"{size:,}", f"{ours.seconds:.3f} s", f"{ours.mebibytes:.0f}"]
    if theirs:
        work = float(theirs.output.split()[-1]) if peer in (*PEER_NAMES, "keras") else theirs.seconds
        cells += [PEER_NAMES.get(peer, peer), f"{theirs.seconds:.2f} s", f"{work:.3f} s"]
        cells += [f"{theirs.mebibytes:.0f}", f"{work / ours.seconds:.1f}"]
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    """Run the jobs in a temporary folder and print a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--binary", type=Path, default=BENCHES.parent / "target/release/spinflip")
    parser.add_argument("--only", default="", help="a regular expression for the jobs' names")
    parser.add_argument("--scales", type=float, nargs="+", default=(0.1, 1, 10), help="of the usual size")
    parser.add_argument("--fast", help="a Python that has 21cmFAST; see reionisation_peers.py")
    parser.add_argument("--sense", help="a Python that has 21cmSense; see noise_peers.py")
    options = parser.parse_args()

    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"))
    bench = Bench(str(options.binary.resolve()), re.compile(options.only).search, tuple(options.scales))
    print("| job | size | spinflip | MiB | peer | its process | its work | MiB | ratio |")
    print("| --- | --: | --: | --: | --- | --: | --: | --: | --: |")
    for jobs in (bench.features, bench.paper_jobs, bench.formats, bench.predictions, bench.engine):
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            jobs()
            os.chdir(BENCHES)
    if options.fast:
        subprocess.check_call([options.fast, "reionisation_peers.py"])
    if options.sense:
        subprocess.check_call([options.sense, "noise_peers.py", "--binary", bench.binary])


if __name__ == "__main__":
    main()
