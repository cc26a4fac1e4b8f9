import ralab


@ralab.register
class CheapestVictims(ralab.Policy):
    """Greedy, evicting the victims that cost least to spill."""

    def select_eviction(self, decision: ralab.EvictionDecision) -> int | None:
        ratios = decision["spill_cost_ratio"]
        return int(ratios.argmin()) if ratios.min() < 0 or decision.must_evict else None


if __name__ == "__main__":
    ralab.main()
