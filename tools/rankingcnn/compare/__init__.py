"""Chen et al.'s comparison: their baselines on a run's own split."""
