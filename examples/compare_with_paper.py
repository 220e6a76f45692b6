"""Sets the four studies' scores beside those of Tripathi et al. (2024), as a table and a figure.

python examples/compare_with_paper.py results scores.svg
"""

import csv
import sys
from pathlib import Path

import matplotlib.pyplot as plt

PUBLISHED = Path(__file__).parent.parent / "tests/reference/published/global-signal-scores.csv"
STUDIES = ("tanh-signal", "tanh-foreground", "physical-signal", "physical-foreground")
COLOURS = {"hammersley": "#0072B2", "latin-hypercube": "#D55E00", "random": "#009E73"}


def rows(path: Path) -> list[dict[str, str]]:
    """The rows of a CSV file that hold a mean over parameters."""
    return [row for row in csv.DictReader(path.read_text().splitlines()) if row["target"] == "mean"]


results, output = map(Path, sys.argv[1:])
plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "spinflip", "font.size": 9})
figure, panels = plt.subplots(1, len(STUDIES), figsize=(11, 3), layout="constrained")
print(f"| study | samples | {' | '.join(COLOURS)} |\n| --- | --: |{' --- |' * len(COLOURS)}")
for study, panel in zip(STUDIES, panels, strict=True):
    paper = {
        (r["sampler"], int(r["samples"])): float(r["value"]) for r in rows(PUBLISHED) if r["study"] == study
    }
    ours = {
        (row["sampler.method"], int(row["sampler.samples"])): float(row["r2"])
        for row in rows(results / study / "metrics.csv")
        if row["model"] in ("main", "combined")
    }
    sizes = sorted({size for _, size in paper})
    for size in sizes:
        cells = (f"{ours[sampler, size]:.3f} ({paper[sampler, size]:.3f})" for sampler in COLOURS)
        print(f"| `{study}` | {size:,} | {' | '.join(cells)} |")
    for sampler, colour in COLOURS.items():
        panel.semilogx(sizes, [ours[sampler, size] for size in sizes], "o-", color=colour, label=sampler)
        theirs = [paper[sampler, size] for size in sizes]
        panel.semilogx(sizes, theirs, "x:", color=colour, label=f"{sampler}, paper")
    panel.set(title=study, xlabel="Samples", xticks=sizes, xticklabels=[f"{size // 1000}k" for size in sizes])
    panel.minorticks_off()
panels[0].set_ylabel("Mean R²")
figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=6, frameon=False)
figure.savefig(output, metadata={"Date": None, "Creator": None})
