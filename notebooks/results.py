"""Reading bench-results/, and the measures and colours that ralab itself uses."""

import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython.display import Markdown, display

FOLDER = Path(__file__).resolve().parent.parent / "bench-results"
COLOURS = {
    "greedy": "#0072b2",
    "linear": "#e69f00",
    "llvm-greedy": "#404040",
    "greedy:preset=llvm": "#009e73",
    "llvm-basic": "#cc79a7",
    "llvm-pbqp": "#d55e00",
    "regalloc2-ion": "#56b4e9",
    "regalloc2-fast": "#882255",
    "llvm-greedy:regalloc-csr-first-time-cost=32768": "#999999",
}
MARKERS = dict(zip(COLOURS, "os^DvPX*p"))
FUNCTION = ["input", "function"]

plt.rcParams.update({"figure.dpi": 80, "figure.constrained_layout.use": True})
plt.rcParams.update({"axes.spines.top": False, "axes.spines.right": False})
pd.options.display.float_format = "{:,.3f}".format


def rows(name):
    """A row for each function and allocator of a run."""
    return pd.read_csv(FOLDER / name / "results.csv.xz", low_memory=False)


def record(name):
    """What the run's run.json says about it."""
    return json.loads((FOLDER / name / "run.json").read_text())


def common(table):
    """Only the functions that every allocator has a score for."""
    scored = table.status.isin(["ok", "external"])
    return table[scored.groupby([table[key] for key in FUNCTION]).transform("all")]


def against(table, baseline):
    """The common functions, each with the ratio of its cost to the baseline's."""
    table = common(table)
    base = table[table.allocator == baseline].set_index(FUNCTION).cost.rename("baseline_cost")
    table = table.join(base, on=FUNCTION)
    return table.assign(ratio=(table.cost + 1) / (table.baseline_cost + 1))


def cost_ratio(table):
    """The geometric mean of the functions' ratios, weighted by their size."""
    return np.exp(np.average(np.log(table.ratio), weights=table.instrs))


def ns_per_instr(table):
    return table.alloc_ns.sum() / table.instrs.sum()


def summary(table, by="allocator"):
    measures = lambda group: pd.Series({"cost ratio": cost_ratio(group), "ns per instruction": ns_per_instr(group)})
    return table.groupby(by, sort=False).apply(measures)


def plain_ticks(*log_axes):
    """Ticks at 1, 2 and 5 in each decade, written as ordinary numbers."""
    for axis in log_axes:
        axis.set_major_locator(plt.LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter("{x:,g}")
        axis.set_minor_locator(plt.NullLocator())


def say(text):
    """Prose whose figures come from the data."""
    display(Markdown(text))
