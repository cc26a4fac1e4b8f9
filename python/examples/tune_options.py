"""Searches the options that LLVM also has with Optuna, and tests the best on other programs."""

import argparse

import optuna

import ralab


def suggest_options(trial: optuna.Trial) -> dict[str, object]:
    trial.suggest_int("regalloc-csr-first-time-cost", 1, 1 << 18, log=True)
    trial.suggest_int("regalloc-eviction-max-interference-cutoff", 2, 100, log=True)
    trial.suggest_int("split-threshold-for-reg-with-hint", 0, 100)
    trial.suggest_categorical("split-spill-mode", ["default", "size", "speed"])
    trial.suggest_categorical("greedy-reverse-local-assignment", [False, True])
    return trial.params


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--train", nargs="+", default=["corpus:sqlite"])
    parser.add_argument("--test", nargs="+", default=["corpus:lua", "corpus:zlib", "corpus:bzip2"])
    parser.add_argument("--trials", type=int, default=100)
    arguments = parser.parse_args()

    train = ralab.Evaluator(ralab.load_functions(arguments.train), "greedy:preset=llvm")
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=1))
    study.optimize(lambda trial: train.evaluate(options=suggest_options(trial)).cost_ratio, arguments.trials)

    test = ralab.Evaluator(ralab.load_functions(arguments.test), "greedy:preset=llvm")
    print(ralab.format_spec("greedy:preset=llvm", study.best_params))
    print(f"cost ratio: train {study.best_value:.3f}, test {test.evaluate(options=study.best_params).cost_ratio:.3f}")


if __name__ == "__main__":
    main()
