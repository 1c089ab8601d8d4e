"""The benchmark: our commands and their peers, side by side on one machine."""
