"""From a recipe's solver to the solver of one job."""

import math

from rankingcnn.errors import InputError
from rankingcnn.formats.prototxt import parse_solver
from rankingcnn.formats.schema import Message

NET_FILE = "net.prototxt"
SNAPSHOT_PREFIX = "snapshot"
POLICIES = ("fixed", "step", "exp", "inv", "multistep", "poly", "sigmoid", "one_cycle")


def check_solver(solver: Message, source: object) -> None:
    if solver.lr_policy not in POLICIES:
        raise InputError(f"{source}: lr_policy is {solver.lr_policy!r}, but must be one of {', '.join(POLICIES)}.")
    counts = ["max_iter", "iter_size", "average_loss"] + ["stepsize"] * (solver.lr_policy == "step")
    for name in counts:
        if getattr(solver, name) < 1:
            raise InputError(f"{source}: {name} is {getattr(solver, name)}, but must be at least 1.")


def beyond_caffe(solver: Message, augmented: bool) -> str | None:
    """What only the torch engine has of this way to train."""
    if augmented:
        return "augmentation"
    return next((name for name in (solver.type, solver.lr_policy) if name in ("AdamW", "one_cycle")), None)


def job_solver(text: str, seed: int, iterations: int | None, passes: float, batches: tuple[float, float]) -> Message:
    """The recipe's solver with its paths, seed and length filled in.

    `batches` is the size of the training and of the validation set. Caffe always starts at the first
    record, so unless the user sets the iterations, they are raised to make `passes` whole passes.
    """
    solver = parse_solver(text, "The recipe's solver")
    solver.net, solver.snapshot_prefix, solver.snapshot_after_train = NET_FILE, SNAPSHOT_PREFIX, True
    solver.solver_mode = solver.CPU  # `caffe train -gpu N` overrides it
    solver.random_seed = seed
    solver.max_iter = iterations or max(solver.max_iter, math.ceil(passes * batches[0] / solver.iter_size))
    # The progress bar, the loss curves and the watch for NaN all read the displayed losses.
    solver.display = max(1, min(solver.display or 20, solver.max_iter // 5))
    if solver.test_interval and not solver.test_iter:
        solver.test_iter.append(math.ceil(batches[1]))
    return solver
