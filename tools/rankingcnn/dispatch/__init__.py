"""Handing jobs to other processes: one for each local card, or the tasks of a Slurm array."""
