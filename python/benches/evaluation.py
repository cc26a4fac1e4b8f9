"""Compares the time of one evaluation from Python with that of the Rust library, and prints CSV.

The two take turns on one thread, and each figure is the median of the rounds. Install an optimized build first.
"""

import argparse
import csv
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import ralab

BASELINE = "greedy:preset=llvm"
RUST_COMMAND = ["cargo", "bench", "--quiet", "--package", "ralab-python", "--bench", "evaluation", "--"]


class BuiltinChoice(ralab.Policy):
    """The cheapest callback, which leaves the allocation unchanged."""

    def select_eviction(self, decision: ralab.EvictionDecision) -> int | None:
        return decision.builtin_choice


def measure_seconds(evaluate: Callable[[], object]) -> float:
    start = time.perf_counter()
    evaluate()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="*", default=["corpus:lua"])
    parser.add_argument("--rounds", type=int, default=31)
    parser.add_argument("--weights", default=Path(__file__).parents[2] / "notebooks/learned-policy.json")
    parser.add_argument("--rust-program", help="a build of evaluation.rs, to run instead of `cargo bench`")
    arguments = parser.parse_args()

    evaluator = ralab.Evaluator(ralab.load_functions(arguments.inputs), BASELINE, jobs=1)
    weights = ralab.Weights.load(arguments.weights)
    decision_count = sum(len(episode.eviction_choices) for episode in evaluator.log_decisions())
    command = [arguments.rust_program] if arguments.rust_program else RUST_COMMAND
    with subprocess.Popen(
        [*command, *arguments.inputs], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as rust:

        def measure_rust_seconds(spec: str) -> float:
            assert rust.stdin and rust.stdout
            print(spec, file=rust.stdin, flush=True)
            return float(rust.stdout.readline().split()[0])

        cases: dict[str, Callable[[], float]] = {
            "rust": lambda: measure_rust_seconds(BASELINE),
            "python": lambda: measure_seconds(evaluator.evaluate),
            "rust-weights": lambda: measure_rust_seconds(ralab.format_spec(BASELINE, {"weights": arguments.weights})),
            "python-weights": lambda: measure_seconds(lambda: evaluator.evaluate(weights=weights)),
            "python-callback": lambda: measure_seconds(
                lambda: evaluator.evaluate(BuiltinChoice, options={"preset": "llvm"})
            ),
        }
        rounds = [{name: measure() for name, measure in cases.items()} for _ in range(arguments.rounds)]

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["case", "milliseconds", "ratio", "decisions_per_second"])
    for name in cases:
        seconds = statistics.median(times[name] for times in rounds)
        ratio = statistics.median(times[name] / times["rust"] for times in rounds)
        rate = round(decision_count / seconds) if name == "python-callback" else None
        writer.writerow([name, round(seconds * 1000, 1), round(ratio, 3), rate])


if __name__ == "__main__":
    main()
