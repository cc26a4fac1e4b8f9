"""Regenerates the tables of figures in README.md and docs/results.md from the runs in this directory.

A table stands between `<!-- table NAME -->` and `<!-- end -->`. With --check, no file is written, and the exit status
is 1 if a table is out of date.
"""

import argparse
import csv
import lzma
import math
import re
import statistics
import sys
from collections import Counter
from collections.abc import Callable
from functools import cache
from pathlib import Path

RESULTS_DIRECTORY = Path(__file__).resolve().parent
DOCUMENTS = [RESULTS_DIRECTORY.parent / name for name in ("README.md", "docs/results.md")]
BASELINE = "llvm-greedy"
TUNED = "llvm-greedy:regalloc-csr-first-time-cost=32768"
ILP = "ilp:work-limit=3000"
BUILT_IN = ["greedy", "linear", "greedy:preset=llvm"]
COMPARED = [*BUILT_IN, TUNED]
TARGETS = {"x86_64": "x86-64", "aarch64": "AArch64", "riscv64": "RISC-V", "s390x": "SystemZ"}

Table = list[list[str]]


def read_lines(run: str) -> list[str]:
    return (RESULTS_DIRECTORY / run / "summary.txt").read_text().splitlines()


def parse_summary(lines: list[str]) -> list[dict[str, str]]:
    """Parses the first table of `ralab bench`. Its first two columns are left-aligned, and the rest right-aligned."""
    start = next(index for index, line in enumerate(lines) if line.startswith(" workload"))
    cell_pattern = re.compile(r"\S+(?: \S+)*")
    column_by_end = {match.end(): match[0] for match in cell_pattern.finditer(lines[start])}
    rows = []
    for line in lines[start + 1 : [*lines, ""].index("", start)]:
        workload, allocator, *cells = cell_pattern.finditer(line)
        values = {column_by_end[cell.end()]: cell[0] for cell in cells}
        rows.append({"workload": workload[0], "allocator": allocator[0], **values})
    return rows


def read_totals(run: str) -> dict[str, dict[str, str]]:
    """Returns the row that sums up all workloads, by allocator."""
    return {row["allocator"]: row for row in parse_summary(read_lines(run)) if row["workload"] == "(all)"}


@cache
def sum_allocation_seconds() -> dict[str, float]:
    nanoseconds: Counter[str] = Counter()
    with lzma.open(RESULTS_DIRECTORY / "x86_64/results.csv.xz", "rt") as file:
        for row in csv.DictReader(file):
            nanoseconds[row["allocator"]] += int(row["alloc_ns"])
    return {allocator: total / 1e9 for allocator, total in nanoseconds.items()}


def format_speedup(allocator: str) -> str:
    seconds = sum_allocation_seconds()
    return f"{seconds[BASELINE] / seconds[allocator]:.1f}x"


def parse_run_means(lines: list[str]) -> dict[str, dict[str, str]]:
    """Parses the geometric means in the tables of `ralab run`, by allocator and measure."""
    if not any("spill traffic" in line for line in lines):
        raise ValueError("the summary has no executed spill code; run `bench-results/remake executed`")
    measures = ["code size", "executed instructions", "data references", "executed spill loads and stores"]
    means: dict[str, dict[str, str]] = {}
    for line in lines:
        match re.split(r" {2,}", line.strip()):
            case ["(geometric mean)", allocator, "ok", *ratios]:
                means[allocator] = {name: f"{float(ratio):.3f}" for name, ratio in zip(measures, ratios, strict=True)}
            case ["(geometric mean)", allocator, ratio, interval, verdict]:
                means[allocator]["time, with its 95% interval"] = f"{ratio} ({interval}), {verdict}"
    return means


def format_name(allocator: str) -> str:
    return "tuned LLVM" if allocator == TUNED else f"`{allocator}`"


def make_header(corner: str, allocators: list[str]) -> list[str]:
    return [corner, *map(format_name, allocators)]


def make_headline_table() -> Table:
    totals, executed = read_totals("x86_64"), parse_run_means(read_lines("executed"))
    table = [["allocator", "cost of spills, copies and saves", "allocation speed", "spill loads and stores when run"]]
    for name in COMPARED:
        cost, traffic = totals[name]["cost ratio"], executed[name]["executed spill loads and stores"]
        table.append([format_name(name), cost, format_speedup(name), traffic])
    return table


def make_cost_table() -> Table:
    table = [make_header("cost ratio", COMPARED)]
    for run, title in TARGETS.items():
        totals = read_totals(run)
        label = f"{title}, {totals[BASELINE]['functions']} functions"
        table.append([label, *(totals[name]["cost ratio"] for name in COMPARED)])
    rows, totals = parse_summary(read_lines("x86_64")), read_totals("x86_64")
    worst = [max((row["cost ratio"] for row in rows if row["allocator"] == name), key=float) for name in COMPARED]
    table.append(["worst x86-64 workload", *worst])
    table.append(["x86-64 functions over twice LLVM's cost", *(totals[name].get("over 2x", "0") for name in COMPARED)])
    if "size ratio" in totals[BASELINE]:
        table.append(["x86-64 estimated size", *(totals[name]["size ratio"] for name in COMPARED)])
    return table


def make_speed_table() -> Table:
    allocators, seconds = [*BUILT_IN, BASELINE], sum_allocation_seconds()
    label = f"seconds for {read_totals('x86_64')[BASELINE]['instrs']} instructions"
    return [
        make_header("", allocators),
        [label, *(f"{seconds[name]:.3f}" for name in allocators)],
        ["speed against LLVM", *map(format_speedup, allocators)],
    ]


def make_process_table() -> Table:
    table = [["input", "llc", "`greedy`, `-j1`", "`linear`, `-j1`", "`greedy`, all cores"]]
    for path in sorted((RESULTS_DIRECTORY / "process").glob("*.csv")):
        llc, *others = (float(row["median"]) * 1e3 for row in csv.DictReader(path.read_text().splitlines()))
        table.append([path.stem, f"{llc:.0f}", *(f"{time:.1f} ({llc / time:.1f}x)" for time in others)])
    return table


def make_compile_time_table() -> Table:
    _, *rows = map(str.split, read_lines("plugin"))
    return [["program", "stock clang, seconds", "`greedy`", "`linear`"], *rows]


def read_program_ratios(run: str, allocator: str, column: str) -> dict[str, float]:
    """Returns the ratio of `column` to the reference build's, for each program of `run`."""
    builds = csv.DictReader((RESULTS_DIRECTORY / run / "runs.csv").read_text().splitlines())
    counts = {(build["allocator"], build["program"]): int(build[column]) for build in builds}
    return {program: count / counts["plain", program] for (name, program), count in counts.items() if name == allocator}


def make_executed_table(run: str, allocators: list[str]) -> Table:
    ratios = parse_run_means(read_lines(run))
    *rows, times = ([measure, *(ratios[name][measure] for name in allocators)] for measure in ratios["greedy"])
    worst = [
        max(read_program_ratios(run, name, "spill_traffic").items(), key=lambda item: item[1]) for name in allocators
    ]
    copies = [statistics.geometric_mean(read_program_ratios(run, name, "copies").values()) for name in allocators]
    rows.append(["those of the worst program", *(f"{ratio:.3f} ({program})" for program, ratio in worst)])
    rows.append(["executed copies", *(f"{ratio:.3f}" for ratio in copies)])
    return [make_header("", allocators), *rows, times]


def make_validation_table() -> Table:
    allocators, totals = ["greedy", "linear"], read_totals("validation")
    header, *rows = make_executed_table("validation-executed", allocators)
    return [header, ["cost ratio", *(totals[name]["cost ratio"] for name in allocators)], *rows]


def make_profile_table() -> Table:
    table = []
    for run, name in [("optimum-pgo", ILP), ("profile", "greedy"), ("profile", "linear")]:
        ratios = read_program_ratios(run, name, "spill_traffic")
        ratios["geometric mean"] = statistics.geometric_mean(ratios.values())
        table.append([format_name(name), *(f"{ratio:.3f}" for ratio in ratios.values())])
    return [["allocator", *ratios], *table]


def make_regalloc2_table() -> Table:
    totals = read_totals("regalloc2")
    labels = {"cost ratio": "cost ratio against Ion", "M instrs/s": "million instructions a second"}
    rows = [[label, *(row[column] for row in totals.values())] for column, label in labels.items()]
    return [make_header(f"{totals['greedy']['functions']} functions", list(totals)), *rows]


@cache
def read_bounded_rows(run: str, allocator: str) -> list[dict[str, float]]:
    """Returns the size, cost and stage costs of each function that `allocator` scored in `run`, with its lower bound."""

    def read_rows(name: str) -> list[dict[str, str]]:
        with lzma.open(RESULTS_DIRECTORY / name / "results.csv.xz", "rt") as file:
            return list(csv.DictReader(file))

    def select_numbers(row: dict[str, str], prefixes: tuple[str, ...]) -> dict[str, float]:
        return {column: float(value) for column, value in row.items() if value and column.startswith(prefixes)}

    bounds = {
        (row["input"], row["function"]): select_numbers(row, ("lower_bound",)) for row in read_rows("lower-bound")
    }
    rows = [row for row in read_rows(run) if row["allocator"] == allocator and row["cost"]]
    return [select_numbers(row, ("instrs", "cost", "n_")) | bounds[row["input"], row["function"]] for row in rows]


def compute_gap(rows: list[dict[str, float]], max_size: float = math.inf) -> float:
    rows = [row for row in rows if row["instrs"] <= max_size]
    logs = [math.log((row["cost"] + 1) / (row["lower_bound"] + 1)) for row in rows]
    return math.exp(statistics.fmean(logs, [row["instrs"] for row in rows]))


def make_optimum_table() -> Table:
    runs = dict.fromkeys(read_totals("optimum"), "optimum") | dict.fromkeys(["greedy", "linear"], "x86_64")
    rows = []
    for name, run in runs.items():
        gaps = [f"{compute_gap(read_bounded_rows(run, name), max_size):.3f}" for max_size in (math.inf, 500)]
        rows.append([format_name(name), read_totals(run)[name]["cost ratio"], *gaps])
    header = ["allocator", "cost ratio", "gap to the bound", "gap, up to 500 instructions"]
    return [header, *sorted(rows, key=lambda row: float(row[1]))]


def make_stages_table() -> Table:
    def replace_cost(row: dict[str, float], stage: str) -> dict[str, float]:
        cost = row[f"n_{stage}_millicost"] / 1000 + row["lower_bound_copies"] + row["lower_bound_jumps"]
        return row | {"cost": min(cost, row["cost"])}

    rows = read_bounded_rows("optimum", ILP)
    stages = {
        "linear relaxation of the spilling program": [replace_cost(row, "relaxed") for row in rows],
        "its best integer solution": [replace_cost(row, "rounded") for row in rows],
        "after register assignment": rows,
    }
    return [
        ["gap of `ilp`'s stage", "up to 100 instructions", "up to 500", "all"],
        *(
            [name, *(f"{compute_gap(rows, size):.3f}" for size in (100, 500, math.inf))]
            for name, rows in stages.items()
        ),
    ]


def make_ablation_table() -> Table:
    rows = [[format_name(name), row["cost ratio"]] for name, row in read_totals("ablation").items() if name != BASELINE]
    return [["allocator", "cost ratio"], *sorted(rows, key=lambda row: (row[0][:7], -float(row[1])))]


def make_learned_table() -> Table:
    rows = [row for row in parse_summary(read_lines("learned")) if "weights=" in row["allocator"]]
    return [["program", *(row["workload"] for row in rows)], ["cost ratio", *(row["cost ratio"] for row in rows)]]


def make_evaluation_table() -> Table:
    _, *rows = csv.reader((RESULTS_DIRECTORY / "evaluation/times.csv").read_text().splitlines())
    return [["evaluation", "milliseconds", "ratio to Rust", "decisions a second"], *rows]


def make_scaling_table() -> Table:
    lines = read_lines("scaling")
    table = [["allocator", "worst ratio of times", "worst ratio of memory", "a million instructions"]]
    for line in lines:
        if match := re.fullmatch(r"(\S+) on 1000000 random instructions: (.*)", line):
            rows = [cells for cells in map(str.split, lines) if cells[1:2] == [match[1]]]
            time, memory = (max(rows, key=lambda cells: float(cells[column])) for column in (4, 8))
            table.append([format_name(match[1]), f"{time[4]} (`{time[0]}`)", memory[8], match[2]])
    return table


def make_coverage_table() -> Table:
    matches = re.findall(r"(\w+) \.\.\. LLVM (\S+), greedy (\S+), linear (\S+)", "\n".join(read_lines("coverage")))
    rows = [[f"`{test}`", *(f"{float(share):.1%}" for share in shares)] for test, *shares in matches]
    return [["test", "LLVM's greedy", "`greedy`", "`linear`"], *rows]


TABLES: dict[str, Callable[[], Table]] = {
    "headline": make_headline_table,
    "cost": make_cost_table,
    "speed": make_speed_table,
    "process": make_process_table,
    "plugin": make_compile_time_table,
    "executed": lambda: make_executed_table("executed", COMPARED),
    "validation": make_validation_table,
    "regalloc2": make_regalloc2_table,
    "optimum": make_optimum_table,
    "stages": make_stages_table,
    "pgo": make_profile_table,
    "ablation": make_ablation_table,
    "learned": make_learned_table,
    "evaluation": make_evaluation_table,
    "scaling": make_scaling_table,
    "coverage": make_coverage_table,
}


def replace_tables(document: str, tables: dict[str, Callable[[], Table]]) -> str:
    def render_table(match: re.Match[str]) -> str:
        header, *rows = tables[match[1]]()
        if not rows:
            raise ValueError(f"table `{match[1]}` has no rows")
        lines = [f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows)]
        return "\n".join([f"<!-- table {match[1]} -->", *lines, "<!-- end -->"])

    return re.sub(r"<!-- table (\w+) -->.*?<!-- end -->", render_table, document, flags=re.DOTALL)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only check that the tables are up to date")
    is_check = parser.parse_args().check
    for path in DOCUMENTS:
        document = path.read_text()
        updated = replace_tables(document, TABLES)
        if not is_check:
            path.write_text(updated)
        elif updated != document:
            sys.exit(f"{path}: a table is out of date; run `python3 bench-results/tables.py`")


if __name__ == "__main__":
    main()
