"""Makes the tables and the chart of docs/performance.md: report.py CHART STACK.jsonl...

Each input is the output of `./dev bench --json` on the stack that it is named after. The chart and
the table of other shapes are of the first.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt

Key = tuple[str, str, str]
Ratios = dict[Key, list[float]]

TUNED = ("particle", "cell")
CHARTED = {
    "exchange": "rsmpi-derive",
    "exchange-small": "rsmpi-derive",
    "redistribute": "rsmpi-derive",
    "all-reduce": "rsmpi-derive",
    "table-write": "hdf5-packed",
    "table-read": "hdf5-packed",
    "subset-read": "hdf5-packed",
    "foreign-read": "hdf5-packed",
    "halo": "subarray",
    "halo-remote": "hand-pack",
    "grid-write": "hyperslab-packed",
    "blocks-write": "dataset-per-block",
    "record-file": "struct-type",
    "accumulate": "mpi-accumulate",
}


def load(path: Path) -> Ratios:
    """The ratios of each case, baseline and shape, by rising size."""
    ratios: Ratios = defaultdict(list)
    for row in map(json.loads, path.read_text().splitlines()):
        ratios[row["case"], row["baseline"], row["shape"]].append(row["ratio"])
    return ratios


def cell(ratios: list[float]) -> str:
    """Losses of more than a twentieth are bold."""
    texts = [f"{ratio:.{(ratio < 10) + (ratio < 2)}f}" for ratio in ratios]
    return " / ".join(f"**{text}**" if float(text) < 0.95 else text for text in texts)


def print_table(heading: list[str], rows: list[list[str]]) -> None:
    for row in [heading, ["---"] * len(heading), *rows]:
        print("| " + " | ".join(row) + " |")
    print()


def draw(ratios: Ratios, path: str) -> None:
    figure, axes = plt.subplots(figsize=(7.2, 4.4), layout="constrained")
    for shape, shift in zip(TUNED, (-0.15, 0.15), strict=True):
        points = [
            (ratio, line + shift)
            for line, pair in enumerate(CHARTED.items())
            for key, values in ratios.items()
            if (*key[:2], key[2].split("/")[0]) == (*pair, shape)
            for ratio in values
        ]
        axes.scatter(*zip(*points, strict=True), s=18, label=shape)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log")
    axes.set_xticks(ticks := [0.5, 1, 2, 5, 10, 20], map(str, ticks))
    axes.set_yticks(
        range(len(CHARTED)), [" vs ".join(pair) for pair in CHARTED.items()]
    )
    axes.set_xlabel("baseline's time / h5mpi's time, a point for each size")
    axes.invert_yaxis()
    axes.grid(axis="x", alpha=0.3)
    axes.legend()
    figure.savefig(path)


def main(chart: str, *inputs: str) -> None:
    stacks = {Path(name).stem: load(Path(name)) for name in inputs}
    first, *others = stacks.values()
    everywhere = [key for key in first if any(key in other for other in others)]
    print_table(
        ["Case", "Baseline", "Shape", *stacks],
        [
            [*key, *(cell(stack.get(key, [])) for stack in stacks.values())]
            for key in everywhere
        ],
    )
    rest: dict[tuple[str, str], list[str]] = defaultdict(list)
    for key, ratios in first.items():
        if key not in everywhere:
            rest[key[:2]].append(f"{key[2]} {cell(ratios)}")
    print_table(
        ["Case", "Baseline", "Shapes"],
        [[*key, "; ".join(shapes)] for key, shapes in rest.items()],
    )
    draw(first, chart)


if __name__ == "__main__":
    main(*sys.argv[1:])
