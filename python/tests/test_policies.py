"""Policies and allocators in Python, in the library."""

import threading
from typing import ClassVar

import numpy as np
import pytest

import ralab


def test_a_policy_that_repeats_the_builtin_choice_changes_nothing(evaluator, functions):
    events, decisions = [], []

    class Echo(ralab.Policy):
        def begin_function(self, function):
            self.function_name = function.name

        def select_eviction(self, decision):
            decisions.append(decision)
            return decision.builtin_choice

        def end_function(self, function, cost):
            events.append((self.function_name, cost))

    evaluation = evaluator.evaluate(Echo, options={"preset": "llvm"})
    assert list(evaluation.costs) == list(evaluator.baseline_costs)
    assert sorted(events) == sorted(zip((function.name for function in functions), evaluation.costs, strict=True))
    assert max(len(decision.registers) for decision in decisions) > 5
    for decision in decisions:
        assert decision.features.shape == (len(decision.registers), len(ralab.EVICTION_FEATURES))
        assert decision["is_builtin_choice"].sum() == (decision.builtin_choice is not None)


@pytest.mark.parametrize("method", ["select_eviction", "score_intervals", "split_interval"])
def test_arbitrary_answers_give_checked_allocations(evaluator, method):
    random = np.random.default_rng(1)
    answers = {
        "select_eviction": lambda _, decision: random.choice([None, *range(len(decision.features))]),
        "score_intervals": lambda _, decision: random.choice([np.nan, -np.inf, 0, 1], len(decision.features)),
        "split_interval": lambda _, interval: [[(use.instruction, use.instruction + 1)] for use in interval.uses[::2]],
    }
    policy = type("Arbitrary", (ralab.Policy,), {method: answers[method]})
    assert evaluator.evaluate(policy, options={"preset": "llvm"}).cost_ratio != 1


def raise_error(*_):
    raise ZeroDivisionError("from the policy")


@pytest.mark.parametrize(
    ("base", "method"),
    [(ralab.Allocator, "allocate")]
    + [
        (ralab.Policy, method)
        for method in [
            "__init__",
            "begin_function",
            "select_eviction",
            "score_intervals",
            "split_interval",
            "end_function",
        ]
    ],
)
def test_an_exception_is_a_failed_row_with_its_traceback(functions, base, method):
    faulty = type("Faulty", (base,), {"begin_function": lambda *_: None, method: raise_error})
    rows = ralab.run_benchmark(functions, [faulty, "greedy"])
    failed = [row for row in rows if row["status"] != "ok"]
    assert {(row["allocator"], row["status"]) for row in failed} == {("faulty", "failed")}
    assert "in raise_error" in failed[0]["message"]
    assert failed[0]["message"].endswith("ZeroDivisionError: from the policy")


def test_an_exception_fails_only_its_function(functions):
    class FailsOnce(ralab.Policy):
        def begin_function(self, function):
            assert function.name != functions[0].name

    statuses = [row["status"] for row in ralab.run_benchmark(functions, FailsOnce, jobs=1)]
    assert statuses == ["failed"] + ["ok"] * (len(functions) - 1)


@pytest.mark.parametrize(
    ("method", "answer", "expected"),
    [
        ("select_eviction", 1000, "an index below"),
        ("select_eviction", -1, "an index below"),
        ("select_eviction", "rax", "not 'rax'"),
        ("score_intervals", [], "a vector of length"),
        ("score_intervals", None, "a vector of length"),
        ("split_interval", [[(5, 1 << 40)]], "is not a range"),
    ],
)
def test_an_invalid_answer_is_an_error(evaluator, method, answer, expected):
    with pytest.raises(ralab.Error, match=expected):
        evaluator.evaluate(type("Invalid", (ralab.Policy,), {method: lambda *_: answer}))


def assign_one_register(assignment, intervals):
    for interval in intervals:
        assignment.assign(interval, assignment.list_candidate_registers(interval)[0])


@pytest.mark.parametrize(
    ("mistake", "expected"),
    [
        (lambda assignment, intervals: None, "is not assigned, split or spilled"),
        (assign_one_register, "is not free for interval"),
        (lambda assignment, intervals: assignment.assign(intervals[0], "r99"), "not in the allocation order"),
        (lambda assignment, intervals: [assignment.spill(intervals[0]) for _ in range(2)], "already split or spilled"),
        (lambda assignment, intervals: assignment.fit_operand(intervals[0]), "is not minimal"),
        (lambda assignment, intervals: assignment.split(intervals[0], [[(0, 3)], [(2, 4)]]), "ranges overlap"),
        (lambda assignment, intervals: assignment.add_count("evicted"), "evicted"),
    ],
)
def test_a_mistake_in_an_allocator_is_an_error(functions, mistake, expected):
    class Mistaken(ralab.Allocator):
        def allocate(self, assignment):
            mistake(assignment, assignment.list_intervals())

    with pytest.raises(ralab.Error, match=expected):
        ralab.allocate(functions[0], Mistaken)


def test_an_allocator_splits_evicts_and_counts(functions):
    retained = []

    class PerBlock(ralab.Allocator):
        def allocate(self, assignment):
            retained.append(assignment)
            regions = [[(block.start, block.end)] for block in assignment.function.list_blocks()]
            worklist = [
                part for interval in assignment.list_intervals() for part in assignment.split(interval, regions)
            ]
            while worklist:
                interval = worklist.pop()
                if not (interval.is_minimal or assignment.list_free_registers(interval)):
                    worklist += assignment.spill(interval)
                    continue
                if registers := assignment.list_free_registers(interval):
                    assignment.assign(interval, registers[0])
                    continue
                for register in assignment.list_candidate_registers(interval):
                    victims = assignment.list_interference(interval, register)
                    if not any(victim.is_minimal for victim in victims):
                        for victim in victims:
                            assignment.unassign(victim)
                            assert assignment.get_register(victim) is None
                        assignment.assign(interval, register)
                        assignment.add_count("victims", len(victims))
                        worklist += victims
                        break

    rows = ralab.run_benchmark(functions, PerBlock)
    assert {row["status"] for row in rows} == {"ok"}
    assert sum(row["n_victims"] or 0 for row in rows) == sum(row["n_evicted"] for row in rows) > 0
    with pytest.raises(ralab.Error, match="after `allocate` has returned"):
        retained[0].list_intervals()


def test_wasm32_needs_no_call_of_the_allocator():
    functions = ralab.load_functions("sample:hash", target="wasm32")
    assert {row["status"] for row in ralab.run_benchmark(functions, ralab.Allocator)} == {"ok"}
    assert functions[0].compute_intervals()


def test_options_reach_the_constructor_and_can_be_swept():
    received = []

    @ralab.register
    class WithOptions(ralab.Policy):
        options: ClassVar = {
            "min-ratio": ralab.Option(2.0, maximum=10),
            "depth": ralab.Option(3),
            "strict": ralab.Option(False),
            "mode": ralab.Option("a", choices=["a", "b"]),
        }

        def __init__(self, **options):
            received.append(options)

        def begin_function(self, function):
            pass

    ralab.run_benchmark("gen:random:size=20", "with-options:strict,mode=b,preset=llvm", sweep={"min-ratio": [0.1, 4]})
    assert received == [{"min_ratio": ratio, "depth": 3, "strict": True, "mode": "b"} for ratio in [0.1, 4.0]]
    with pytest.raises(ralab.Error, match="from 0 to 10, not `11`"):
        ralab.run_benchmark("sample:hash", "with-options:min-ratio=11")
    with pytest.raises(ralab.Error, match="greedy already has the option `remat`"):
        ralab.register(type("Shadowing", (ralab.Policy,), {"options": {"remat": ralab.Option(True)}}))


def test_a_policy_that_hangs_is_a_timeout_row():
    release = threading.Event()

    class Hanging(ralab.Policy):
        def begin_function(self, function):
            release.wait()

    try:
        assert [row["status"] for row in ralab.run_benchmark("gen:random:size=20", Hanging, timeout=0.2)] == ["timeout"]
    finally:
        release.set()
