#!/usr/bin/env python3
"""Time spinflip's training step beside a peer's, and print the ratios of wall time.

The two alternate on each case, and each keeps its fastest round.

    python benches/train_compare.py --peer jax-tuned --threads 1
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean

from train_peers import PEERS, positive

BENCHES = Path(__file__).resolve().parent
CASES = (("W1", 32), ("W1", 256), ("W2", 32), ("W2", 256), ("W3", 1148), ("W4", 32), ("W4", 256))


def microseconds(command: list[str]) -> float:
    """Run a benchmark that prints one JSON line, and return its time per step."""
    output = subprocess.run(command, cwd=BENCHES, stdout=subprocess.PIPE, check=True).stdout
    return float(json.loads(output)["wall_us_per_step"])


def main() -> None:
    """Compare every case."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peer", choices=PEERS, default="jax-tuned")
    parser.add_argument("--threads", type=positive, default=1)
    parser.add_argument("--epochs", type=positive, default=10, help="timed epochs in each round")
    parser.add_argument("--rounds", type=positive, default=2)
    parser.add_argument("--profile", default="release", help="Cargo's build profile")
    args = parser.parse_args()

    shared = [f"--threads={args.threads}", f"--epochs={args.epochs}"]
    ours = ["cargo", "bench", "-q", f"--profile={args.profile}", "--bench=train_step", "--"]
    theirs = [sys.executable, "train_peers.py", f"--peer={args.peer}"]
    ratios = []
    print(f"{'µs per step':<12}{'spinflip':>10}{args.peer:>13}{'ratio':>8}")
    for workload, batch in CASES:
        case = f"{workload}/{batch}"
        commands = (
            [*ours, *shared, case],
            [*theirs, *shared, f"--workload={workload}", f"--batch={batch}"],
        )
        rounds = [[microseconds(command) for command in commands] for _ in range(args.rounds)]
        own, peer = map(min, zip(*rounds, strict=True))
        ratios.append(peer / own)
        print(f"{case:<12}{own:>10.1f}{peer:>13.1f}{ratios[-1]:>8.2f}", flush=True)
    print(f"{'geometric mean':<35}{geometric_mean(ratios):>8.2f}")


if __name__ == "__main__":
    main()
