"""Evaluations, logs and weights."""

import hashlib
import json
import pickle
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster

import ralab


def test_an_evaluation_agrees_with_a_benchmark(evaluator, functions):
    evaluation = evaluator.evaluate(options={"hints": False})
    rows = ralab.run_benchmark(functions, ["greedy:preset=llvm", "greedy:preset=llvm,hints=false"])
    assert list(evaluation.costs) == pytest.approx([row["cost"] for row in rows[1::2]], abs=1e-6)
    assert evaluation.cost_ratio == pytest.approx(rows.summary[1]["cost_ratio"])
    assert evaluation.cost_ratio > 1
    selection = evaluator.select_functions(np.array([1, 0]))
    assert list(selection.evaluate(options={"hints": False}).costs) == list(evaluation.costs[[1, 0]])
    with pytest.raises(ralab.Error, match="out of range"):
        evaluator.select_functions([len(functions)])


def test_a_log_has_the_decisions_of_each_function(evaluator, functions):
    episodes = evaluator.log_decisions()
    assert [episode.function for episode in episodes] == [function.name for function in functions]
    assert [episode.cost for episode in episodes] == list(evaluator.baseline_costs)
    episode = max(episodes, key=lambda episode: len(episode.eviction_choices))
    is_chosen = episode.eviction_features[:, list(ralab.EVICTION_FEATURES).index("is_builtin_choice")]
    expected = [is_chosen[a:b].argmax() if is_chosen[a:b].any() else -1 for a, b in pairwise(episode.eviction_offsets)]
    assert list(episode.eviction_choices) == expected
    assert min(expected) == -1 < max(expected)
    assert episode.priority_features.shape == (len(episode.priorities), len(ralab.PRIORITY_FEATURES))
    with pytest.raises(ralab.Error, match="`linear` is not greedy"):
        evaluator.log_decisions("linear")


def test_a_network_in_rust_decides_as_in_numpy(evaluator):
    # Multiplying by a power of two is exact, so both sides round alike.
    hidden, output = (np.array([[1, 0], [0, 2]]), np.array([1, 0])), (np.array([[-1, -0.5]]), np.array([1.5]))
    eviction = ralab.Network(["spill_cost_ratio", "broken_hints"], [hidden, output])
    weights = ralab.Weights(eviction, ralab.Network(["spill_cost"], [([[1]], [0])]))

    class InNumpy(ralab.Policy):
        def select_eviction(self, decision):
            scores = -np.maximum(decision["spill_cost_ratio"] + 1, 0) - decision["broken_hints"] + 1.5
            return scores.argmax() if scores.max() > 0 or decision.must_evict else None

        def score_intervals(self, decision):
            return decision["spill_cost"]

    evaluation = evaluator.evaluate(weights=weights)
    assert list(evaluation.costs) == list(evaluator.evaluate(InNumpy, options={"preset": "llvm"}).costs)
    assert evaluation.cost_ratio != 1


def test_saved_weights_are_loaded_by_a_spec(evaluator, tmp_path):
    initial = ralab.Weights.approximate_llvm()
    weights = initial.with_parameters(np.random.default_rng(1).normal(initial.parameters))
    path = tmp_path / "policy.json"
    weights.save(path)
    assert ralab.Weights.load(path) == weights != initial
    costs = list(evaluator.evaluate(f"greedy:preset=llvm,weights={path}").costs)
    assert costs == list(evaluator.evaluate(weights=weights).costs) != list(evaluator.baseline_costs)
    with pytest.raises(ralab.Error, match="parameters, not 1"):
        initial.with_parameters([1.0])
    with pytest.raises(ralab.Error, match="not finite"):
        initial.with_parameters(initial.parameters * np.nan)


def test_a_run_records_its_weights_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "policy.json"
    ralab.Weights.approximate_llvm().save(path)
    ralab.run_benchmark("gen:random:size=20", "greedy:weights=policy.json").write_directory("out")
    record = json.loads((tmp_path / "out/run.json").read_text())
    expected_hash = hashlib.sha256(path.read_bytes()).hexdigest()
    assert record["allocators"]["greedy:weights=policy.json"]["weights-sha256"] == expected_hash
    assert f"greedy:weights={path}" in (tmp_path / "out/experiment.toml").read_text()


@pytest.mark.parametrize("target", ["x86_64", "aarch64", "riscv64", "s390x"])
def test_a_pickled_evaluator_gives_the_same_costs(target):
    functions = ralab.load_functions("sample:parser", target=target, regs=8, cost={"reload": 3})
    evaluator = ralab.Evaluator(functions, "greedy:preset=llvm")
    assert list(pickle.loads(pickle.dumps(evaluator)).evaluate().costs) == list(evaluator.baseline_costs)
    copied = pickle.loads(pickle.dumps(functions))[0]
    assert (copied.workload, copied.instruction_count) == ("parser", functions[0].instruction_count)


def test_evaluations_spread_over_a_dask_cluster(evaluator):
    class NeverEvict(ralab.Policy):
        def select_eviction(self, decision):
            return None

    calls = [{"options": {"hints": False}}, {"weights": ralab.Weights.approximate_llvm()}, {"allocator": NeverEvict}]
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client:
        remote = client.gather([client.submit(evaluator.evaluate, **call) for call in calls])
        scattered = client.scatter(evaluator, broadcast=True)
        assert client.submit(ralab.Evaluator.evaluate, scattered).result().cost_ratio == 1
    assert [evaluation.cost_ratio for evaluation in remote] == [evaluator.evaluate(**call).cost_ratio for call in calls]


def test_every_feature_is_documented():
    page = (Path(__file__).parents[2] / "docs/learning.md").read_text()
    for name, definition in [*ralab.EVICTION_FEATURES.items(), *ralab.PRIORITY_FEATURES.items()]:
        assert f"| `{name}` | {definition} |" in page
