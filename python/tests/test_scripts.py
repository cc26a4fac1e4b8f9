"""The examples, and scripts that are the command line."""

import os
import re
import shlex
import subprocess

import pandas as pd
import pytest
from conftest import EXAMPLES

EXAMPLE_ALLOCATORS = [("cheapest_victims.py", "cheapest-victims"), ("first_fit.py", "first-fit")]

FAULTY_SCRIPT = """
import time
import ralab

@ralab.register
class Raising(ralab.Policy):
    def select_eviction(self, decision):
        raise LookupError("in the policy")

@ralab.register
class Hanging(ralab.Policy):
    def begin_function(self, function):
        if function.name == "compress":
            time.sleep(600)

ralab.main()
"""


@pytest.fixture
def faulty_script(tmp_path):
    path = tmp_path / "faulty script.py"
    path.write_text(FAULTY_SCRIPT)
    return path


@pytest.mark.parametrize(("script", "max_line_count"), [("cheapest_victims.py", 15), ("first_fit.py", 50)])
def test_an_example_is_short(script, max_line_count):
    assert len((EXAMPLES / script).read_text().splitlines()) <= max_line_count


@pytest.mark.parametrize(("script", "name"), EXAMPLE_ALLOCATORS)
def test_an_example_is_benchmarked_fuzzed_and_explained(run_script, tmp_path, script, name):
    run_script(script, "bench", "sample:codec", "-a", name, "-a", "greedy")
    rows = pd.read_csv(tmp_path / "ralab-out/results.csv")
    assert set(rows.status) == {"ok"}
    assert rows.groupby("allocator").cost.sum().nunique() == 2
    run_script(script, "fuzz", "-a", name, "--cases", "64", "--jobs", "1")
    assert f"{name}: cost" in run_script(script, "explain", "sample:hash", "-f", "compress", "-a", name).stdout


@pytest.mark.parametrize(("script", "name"), EXAMPLE_ALLOCATORS)
def test_an_example_is_the_allocator_of_a_real_build(run_script, tmp_path, script, name):
    source = EXAMPLES.parents[1] / "workloads/sample/codec.c"
    run_script(script, "cc", "-O2", source, "-o", "ours", env={**os.environ, "RALAB_ALLOCATOR": name})
    run_script(script, "cc", "-O2", source, "-o", "greedy")
    subprocess.run(["clang-22", "-O2", source, "-o", tmp_path / "reference"], check=True)
    assert (tmp_path / "ours").read_bytes() != (tmp_path / "greedy").read_bytes()
    assert subprocess.check_output([tmp_path / "ours"]) == subprocess.check_output([tmp_path / "reference"]) != b""


def test_fuzz_reduces_an_exception_and_prints_a_working_replay_command(run_script, faulty_script, tmp_path):
    output = run_script(
        faulty_script, "fuzz", "-a", "raising", "--cases", "32", "--jobs", "1", expected_status=1
    ).stdout
    assert "LookupError: in the policy" in output
    command = shlex.split(re.search("Replay with: (.*)", output)[1])
    replay = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert replay.returncode == 1
    assert "LookupError" in replay.stdout


def test_reduce_shrinks_a_function_that_raises(run_script, faulty_script, tmp_path):
    run_script(faulty_script, "gen", "random", "--size", "60", "--pressure", "30", "-o", "large.ra")
    run_script(faulty_script, "reduce", "large.ra", "-a", "raising", "-o", "small.ra")
    assert (tmp_path / "small.ra").read_text().count("%") < (tmp_path / "large.ra").read_text().count("%") / 2


def test_bench_restarts_the_script_after_a_timeout(run_script, faulty_script, tmp_path):
    run_script(faulty_script, "bench", "sample:hash", "-a", "hanging", "--timeout", "2", expected_status=1)
    statuses = pd.read_csv(tmp_path / "ralab-out/results.csv").set_index("function").status
    assert statuses["compress"] == "timeout"
    assert set(statuses.drop("compress")) == {"ok"}


def test_the_option_search_prints_its_best_spec(run_script):
    output = run_script("tune_options.py", "--train", "sample:parser", "--test", "sample:codec", "--trials", "4").stdout
    assert re.fullmatch(
        r"greedy:preset=llvm,regalloc-csr-first-time-cost=.*\ncost ratio: train \S+, test \S+\n", output
    )
