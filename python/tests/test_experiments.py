"""Rows, errors, inspection, plots and pages."""

import json
import pickle
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pandas as pd
import pytest

import ralab

FUNCTION_FILE = """ralab 1
target x86_64
function f {
entry:
  %0:gr64 = load
  %1:gr64 = load
  %2:gr64 = copy %0
  store %1, %2
  ret [terminator]
}
"""


def run_command(*arguments):
    return subprocess.run(
        [Path(sys.executable).with_name("ralab"), *arguments], capture_output=True, text=True, check=False
    )


def test_rows_equal_those_of_the_command(tmp_path):
    rows = ralab.run_benchmark(["sample:hash"], ["greedy", "linear"])
    assert run_command("bench", "sample:hash", "-a", "greedy", "-a", "linear", "--out", tmp_path).returncode == 0
    expected, actual = pd.read_csv(tmp_path / "results.csv"), pd.DataFrame(rows)
    assert list(actual.columns) == list(expected.columns)
    columns = ["function", "allocator", "status", "instrs", "spills", "cost", "n_evicted"]
    pd.testing.assert_frame_equal(actual[columns], expected[columns])
    assert rows[0]["message"] is None
    assert [line["cost_ratio"] for line in rows.summary if line["allocator"] == "greedy"] == [1.0]
    assert pickle.loads(pickle.dumps(rows)) == rows


def test_settings_are_the_keys_of_an_experiment_file(tmp_path):
    rows = ralab.run_benchmark("gen:random:size=40", "linear", target="aarch64", sweep={"seed": range(1, 3)})
    assert [(row["target"], row["variant"]) for row in rows] == [("aarch64", "seed=1"), ("aarch64", "seed=2")]
    rows.write_directory(tmp_path)
    assert len(pd.read_csv(tmp_path / "results.csv")) == 2
    with pytest.raises(ralab.Error, match="unknown field `taget`"):
        ralab.run_benchmark(taget="aarch64")


@pytest.mark.parametrize(
    ("source", "spec"), [("sample:hash", "gredy"), ("sample:hash", "greedy:remat=7"), ("missing.mir", "greedy")]
)
def test_errors_have_the_messages_of_the_command(source, spec, tmp_path):
    with pytest.raises(ralab.Error) as raised:
        ralab.run_benchmark([source], [spec])
    assert run_command("bench", source, "-a", spec, "--out", tmp_path).stderr == f"error: {raised.value}\n"


def test_a_malformed_input_is_an_error_or_a_failed_row(tmp_path):
    path = tmp_path / "malformed.ra"
    path.write_text(FUNCTION_FILE.replace("%1:gr64", "%1:unknown"))
    with pytest.raises(ralab.Error, match=r"malformed\.ra:6"):
        ralab.load_functions([path, "sample:hash"])
    with pytest.raises(ralab.Error, match=r"malformed\.ra:6"):
        ralab.run_benchmark(path, "greedy")
    assert [row["status"] for row in ralab.run_benchmark([path, "gen:random:size=20"], "greedy")] == ["failed", "ok"]


def test_loaded_functions_outlive_their_file(tmp_path):
    path = tmp_path / "f.ra"
    path.write_text(FUNCTION_FILE)
    functions = ralab.load_functions(path)
    path.unlink()
    assert [(row["function"], row["status"]) for row in ralab.run_benchmark(functions, "linear")] == [("f", "ok")]


def test_analyses_of_a_small_function():
    function = ralab.Function(FUNCTION_FILE)
    copy = function.list_instructions()[3]
    assert (copy.is_copy, copy.defs, copy.uses) == (True, ["%2"], ["%0"])
    assert [(block.start, block.end, block.frequency) for block in function.list_blocks()] == [(0, 6, 1.0)]
    intervals = function.compute_intervals()
    assert [interval.segments for interval in intervals] == [[(3, 7)], [(5, 9)], [(7, 9)]]
    assert [(use.instruction, use.reads) for use in intervals[0].uses] == [(1, False), (3, True)]
    assert {vreg: sorted(others) for vreg, others in function.compute_interference().items()} == {
        0: [1],
        1: [0, 2],
        2: [1],
    }
    pressure = next(iter(function.compute_pressure().values()))
    assert list(pressure // pressure[3]) == [0, 0, 0, 1, 1, 2, 2, 2, 2, 0, 0, 0]


def test_an_allocation_is_scored_bounded_and_checked_again(functions):
    function = max(functions, key=lambda function: function.instruction_count)
    allocation = ralab.allocate(function, "greedy", {"preset": "llvm"})
    assert sum(allocation.score["costs"].values()) == pytest.approx(allocation.cost)
    assert 0 < function.compute_lower_bound() <= allocation.cost
    assert ralab.Allocation(str(allocation)).cost == allocation.cost


def test_the_checker_rejects_a_wrong_allocation():
    text = str(ralab.allocate(ralab.Function(FUNCTION_FILE)))
    assert "rcx" in text
    with pytest.raises(ralab.Error, match="the checker rejects"):
        ralab.Allocation(text.replace("rcx", "rax"))


def test_plots_and_pages_are_shown_inline():
    plots = ralab.run_benchmark("sample:hash", ["greedy", "linear"]).render_plots()
    assert "<svg" in plots["counts"]._repr_svg_()
    page = ralab.explain("sample:hash", "compress", ["greedy"])
    assert "compress" in page.html
    assert page._repr_html_().count("<") == 2


def test_allocators_are_described_as_by_the_command():
    described = {allocator["name"]: allocator for allocator in json.loads(run_command("allocators", "--json").stdout)}
    assert described["greedy"] in ralab.describe_allocators()
    options = {option["name"]: option for option in described["greedy"]["options"]}
    assert (
        options["size-cost"].items()
        >= {"type": "number", "default": 0.03, "llvm_default": 0.001, "maximum": 100}.items()
    )
    assert (options["remat"]["default"], options["preset"]["choices"]) == (True, ["best", "llvm"])
    assert described["llvm-greedy"]["external"]


def test_ctrl_c_stops_a_run(request):
    # A process that a shell starts in the background ignores SIGINT.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous_handler))
    started, interrupted, finished = [], threading.Event(), threading.Event()

    class Interrupting(ralab.Policy):
        def begin_function(self, function):
            started.append(function.name)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            interrupted.wait(60)

        def __del__(self):
            finished.set()

    with pytest.raises(KeyboardInterrupt):
        ralab.run_benchmark("sample", Interrupting, jobs=1)
    interrupted.set()
    # The run releases the object without the GIL, so the next call of the native module deletes it.
    assert any(ralab.describe_allocators() and finished.wait(0.1) for _ in range(600))
    assert len(started) == 1


def test_other_threads_run_while_rust_works(functions):
    # With this switch interval, the second thread gets the GIL only if the first releases it.
    start, observed, state = threading.Event(), [], ["before"]
    thread = threading.Thread(target=lambda: (start.wait(), observed.append(state[0])))
    thread.start()
    previous_interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        start.set()
        state[0] = "during"
        ralab.Evaluator(list(functions) * 50)
        state[0] = "after"
    finally:
        sys.setswitchinterval(previous_interval)
    thread.join()
    assert observed == ["during"]
