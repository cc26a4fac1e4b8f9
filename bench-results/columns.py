"""Copies a results.csv from standard input to standard output, with only the columns that are kept here."""

import csv
import sys

COLUMNS = """workload function target allocator status instrs spills reloads copies remats cost alloc_ns saves
    cost_spills cost_reloads cost_copies cost_remats cost_saves cost_restores cost_jumps n_region_split_refused
    input variant series swept""".split()
OPTIONAL_PREFIXES = ("lower_bound", "n_optimal", "n_relaxed_millicost", "n_rounded_millicost")

reader = csv.DictReader(sys.stdin)
COLUMNS += [column for column in reader.fieldnames or [] if column.startswith(OPTIONAL_PREFIXES)]
writer = csv.DictWriter(sys.stdout, COLUMNS, lineterminator="\n")
writer.writeheader()
writer.writerows({column: row[column] for column in COLUMNS} for row in reader)
