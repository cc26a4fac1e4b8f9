"""A complete allocator with one option: `python first_fit.py bench -a first-fit -a greedy`."""

from typing import ClassVar

import ralab


@ralab.register
class FirstFit(ralab.Allocator):
    """Assigns costly intervals first, and never splits."""

    options: ClassVar = {"size-exponent": ralab.Option(0.0, "Divide spill costs by this power of the size", maximum=1)}

    def __init__(self, size_exponent: float) -> None:
        self.size_exponent = size_exponent

    def allocate(self, assignment: ralab.Assignment) -> None:
        worklist = assignment.list_intervals()
        worklist.sort(key=lambda interval: interval.spill_cost / interval.size**self.size_exponent)
        while worklist:
            interval = worklist.pop()
            if registers := assignment.list_free_registers(interval):
                assignment.assign(interval, registers[0])
            elif interval.is_minimal:
                # A minimal interval cannot be spilled. The intervals that it evicts are requeued.
                worklist += assignment.fit_operand(interval)
            else:
                worklist += assignment.spill(interval, "no register is free")


if __name__ == "__main__":
    ralab.main()
