"""Imports, compiles, reads and rewrites every compound object under a directory, and compares the
result with the original through h5py. `./dev corpus DIR` runs it."""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
from compare import Mismatch, compare, has_readable_part

HERE = Path(__file__).resolve().parent
TIME_LIMIT = 300
MAX_BYTES = 1 << 30


@dataclass
class Case:
    """One dataset, attribute or committed type."""

    file: Path
    path: str
    attribute: str | None = None
    verdict: str = ""
    remark: str = ""

    @property
    def name(self) -> str:
        return self.path if self.attribute is None else f"{self.path}@{self.attribute}"

    def decide(self, verdict: str, remark: str) -> None:
        self.verdict, self.remark = verdict, " ".join(remark.split())


def run(*command: object) -> subprocess.CompletedProcess:
    words = [str(word) for word in command]
    return subprocess.run(
        words, capture_output=True, text=True, timeout=TIME_LIMIT, check=False
    )


def require(*command: object) -> str:
    result = run(*command)
    if result.returncode:
        sys.exit(f"{command[0]} failed:\n{result.stdout[-4000:]}{result.stderr}")
    return result.stdout


def build() -> tuple[str, list[str]]:
    """Gives the command, and the options with which rustc finds h5mpi and no other crate."""
    # Built as the tests are, so that after them nothing is compiled again.
    cargo = [
        os.environ.get("CARGO", "cargo"),
        "build",
        "--test=command",
        "--message-format=json",
    ]
    output = subprocess.run(
        cargo, cwd=HERE.parents[1], stdout=subprocess.PIPE, check=True
    ).stdout
    command, options = "", shlex.split(os.environ.get("RUSTFLAGS", ""))
    for message in map(json.loads, output.splitlines()):
        options += [f"-L{path}" for path in message.get("linked_paths", [])]
        target = (
            message["target"]["name"]
            if message["reason"] == "compiler-artifact"
            else None
        )
        if target == "h5mpi-command":
            command = message["executable"]
        elif target == "h5mpi":
            options.append(f"--extern=h5mpi={message['filenames'][0]}")
    return command, [*options, f"-Ldependency={Path(command).parent / 'deps'}"]


def cases_in(path: Path) -> Iterator[Case]:
    def holds_compound(item: h5py.h5t.TypeID) -> bool:
        return item.detect_class(h5py.h5t.COMPOUND)

    with h5py.File(path) as file:
        names = ["/"]
        file.visit(
            lambda name: names.append(f"/{name}") if isinstance(name, str) else None
        )
        for name in names:
            item = file[name]
            if not isinstance(item, h5py.Group) and holds_compound(type_of(item.id)):
                yield Case(path, name)
            for attribute in item.attrs:
                if holds_compound(item.attrs.get_id(attribute).get_type()):
                    yield Case(path, name, attribute)


def type_of(item: h5py.h5d.DatasetID | h5py.h5t.TypeID) -> h5py.h5t.TypeID:
    return item if isinstance(item, h5py.h5t.TypeID) else item.get_type()


def original(case: Case) -> np.ndarray:
    """What h5py reads. A committed type has no rows."""
    with h5py.File(case.file) as file:
        item = file[case.path]
        if isinstance(item, h5py.Datatype) and case.attribute is None:
            return np.zeros(0, item.dtype)
        values = item[...] if case.attribute is None else item.attrs[case.attribute]
    return (
        np.zeros(0, values.dtype)
        if isinstance(values, h5py.Empty)
        else np.asarray(values)
    )


def judge(case: Case, copy: Path | None) -> tuple[str, str]:
    """Holds the copy, or the lack of one, against what h5py reads."""
    try:
        expected = original(case)
    except (OSError, TypeError, ValueError) as error:
        return "unchecked", f"h5py cannot read it: {error}"
    if copy is None:
        return "FAILED" if has_readable_part(expected.dtype) else "unchecked", ""
    try:
        with h5py.File(copy) as file:
            left_out = compare(expected, file["rows"][...])
    except Mismatch as mismatch:
        return "FAILED", str(mismatch)
    return "equal", f"without {', '.join(map(repr, left_out))}" if left_out else ""


def judge_apart(case: Case, copy: Path | None) -> tuple[str, str]:
    """In a process of its own, since some types crash h5py."""
    try:
        with ProcessPoolExecutor(1) as pool:
            return pool.submit(judge, case, copy).result()
    except BrokenExecutor:
        return "unchecked", "h5py crashes on it"


def judge_refusal(case: Case, result: subprocess.CompletedProcess) -> None:
    """An error is right only if it is clean, and there is nothing to read or h5py fails too."""
    is_clean = result.returncode == 1 and "HDF5-DIAG" not in result.stderr
    is_right = is_clean and judge_apart(case, None)[0] != "FAILED"
    case.decide(
        "refused" if is_right else "FAILED",
        result.stderr or f"code {result.returncode}",
    )


def import_type(command: str, case: Case, listing: str, source: Path) -> None:
    shown = run(command, "show", case.file, case.name)
    imported = run(command, "import", case.file, case.name, "--name", "Record")
    if case.name.isprintable() and case.name not in listing:
        case.decide("FAILED", "`show` does not list it")
    elif imported.returncode or shown.returncode:
        judge_refusal(case, imported if imported.returncode else shown)
    else:
        source.write_text(imported.stdout, encoding="utf-8")


def compile_all(work: Path, numbers: list[int], options: list[str]) -> Path:
    sources = [work / f"type{number}.rs" for number in numbers]
    require("rustfmt", "--check", "--edition=2024", *sources)
    modules = "".join(f"mod type{number};\n" for number in numbers)
    copiers = "".join(
        f'("{number}", copy::<type{number}::Record>),' for number in numbers
    )
    main = (HERE / "copier.rs").read_text()
    (work / "main.rs").write_text(
        f"{main}{modules}const COPIERS: &[(&str, Copier)] = &[{copiers}];"
    )
    rustc = os.environ.get("RUSTC", "rustc")
    require(
        rustc,
        "--edition=2024",
        "-Dwarnings",
        work / "main.rs",
        "-o",
        work / "copier",
        *options,
    )
    return work / "copier"


def copy_and_compare(copier: Path, number: int, case: Case) -> None:
    source, copy = [case.file, case.path], copier.with_name("copy.h5")
    if case.attribute is not None:
        source.append(case.attribute)
    else:
        with h5py.File(case.file) as file:
            item = file[case.path]
            if isinstance(item, h5py.Datatype):
                source = [copier.with_name("empty.h5"), "rows"]
                with h5py.File(source[0], "w") as empty:
                    h5py.h5d.create(
                        empty.id, b"rows", item.id.copy(), h5py.h5s.create_simple((0,))
                    )
            elif (item.size or 0) * type_of(item.id).get_size() > MAX_BYTES:
                return case.decide(
                    "unchecked", "it compiles, but is too large to compare"
                )
    result = run(copier, number, copy, *source)
    if result.returncode:
        return judge_refusal(case, result)
    return case.decide(*judge_apart(case, copy))


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev corpus", description=__doc__)
    parser.add_argument("directory", type=Path)
    directory = parser.parse_args().directory
    cases = []
    for path in sorted(
        path for path in directory.rglob("*") if path.is_file() and h5py.is_hdf5(path)
    ):
        try:
            cases += cases_in(path)
        except (KeyError, OSError, RuntimeError) as error:
            cases.append(
                Case(
                    path, "/", None, "unchecked", f"h5py cannot list the file: {error}"
                )
            )
    if not cases:
        sys.exit(f"there is no compound object under {directory}")

    command, options = build()
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        listings = {
            file: run(command, "show", file).stdout
            for file in {case.file for case in cases}
        }
        for number, case in enumerate(cases):
            if not case.verdict:
                import_type(
                    command, case, listings[case.file], work / f"type{number}.rs"
                )
        numbers = [number for number, case in enumerate(cases) if not case.verdict]
        if numbers:
            copier = compile_all(work, numbers, options)
            for number in numbers:
                copy_and_compare(copier, number, cases[number])

    for case in cases:
        remark = f": {case.remark}" if case.remark else ""
        print(
            f"{case.verdict:9} {case.file.relative_to(directory)} {case.name!r}{remark}"
        )
    counts = Counter(case.verdict for case in cases)
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()))
    return 1 if counts["FAILED"] else 0


if __name__ == "__main__":
    sys.exit(main())
