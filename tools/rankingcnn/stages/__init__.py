"""The steps of a run. Each runs the one before it, and redoes only what is missing or out of date."""
