"""Makes the tables and the chart of docs/performance.md: report.py CHART STACK.jsonl...

Each input is the output of `./dev bench --json` on the stack that it is named after. The chart is of
the first.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

import matplotlib.pyplot as plt

Key = tuple[str, str, str]
Ratios = dict[Key, list[float]]

TUNED = ("particle", "cell")
UNTUNED = ("dense", "small", "wide", "nested", "tagged", "skipping")
CHARTED = {
    "exchange": "rsmpi-derive",
    "exchange-small": "rsmpi-derive",
    "redistribute": "rsmpi-derive",
    "all-reduce": "rsmpi-derive",
    "table-write": "hdf5-packed",
    "checkpoint-stall": "hdf5-packed",
    "deflated-write": "hdf5-padded",
    "table-read": "hdf5-packed",
    "subset-read": "hdf5-packed",
    "foreign-read": "hdf5-packed",
    "halo": "subarray",
    "halo-remote": "hand-pack",
    "index-exchange": "petsc-sf",
    "ghost-particles": "hand-pack",
    "block-halo": "hand-pack",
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


def cell(ratios: list[float], separator: str) -> str:
    """Losses of more than a twentieth are bold."""
    texts = [f"{ratio:.{(ratio < 10) + (ratio < 2)}f}" for ratio in ratios]
    return separator.join(
        f"**{text}**" if float(text) < 0.95 else text for text in texts
    )


def print_table(heading: list[str], rows: list[list[str]]) -> None:
    for row in [heading, ["---"] * len(heading), *rows]:
        print("| " + " | ".join(row) + " |")
    print()


def draw(ratios: Ratios, path: str) -> None:
    figure, axes = plt.subplots(figsize=(7.2, 5.4), layout="constrained")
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
    figure.legend(loc="outside upper right", ncols=2)
    figure.savefig(path)


def print_by_stack(stacks: dict[str, Ratios]) -> None:
    keys = dict.fromkeys(key for stack in stacks.values() for key in stack)
    print_table(
        ["Case", "Baseline", "Shape", *stacks],
        [
            [*key, *(cell(stack.get(key, []), " / ") for stack in stacks.values())]
            for key in keys
            if key[2].split("/")[0] not in UNTUNED
        ],
    )


def print_untuned(stacks: dict[str, Ratios]) -> None:
    """The lowest and the highest ratio of each shape, over all sizes and stacks."""
    cases: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(dict)
    for stack in stacks.values():
        for (case, baseline, arranged), ratios in stack.items():
            if (shape := arranged.split("/")[0]) in UNTUNED:
                cases[case, baseline].setdefault(shape, []).extend(ratios)

    def span(ratios: list[float]) -> str:
        return cell(sorted({min(ratios), max(ratios)}) if ratios else [], "–")

    print_table(
        ["Case", "Baseline", *UNTUNED],
        [
            [*key, *(span(shapes.get(shape, [])) for shape in UNTUNED)]
            for key, shapes in cases.items()
        ],
    )


def main(chart: str, *inputs: str) -> None:
    stacks = {Path(name).stem: load(Path(name)) for name in inputs}
    print_by_stack(stacks)
    print_untuned(stacks)
    draw(next(iter(stacks.values())), chart)


if __name__ == "__main__":
    main(*sys.argv[1:])
