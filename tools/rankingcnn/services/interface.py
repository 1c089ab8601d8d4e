"""What the study asks of a service."""

from typing import NamedTuple, Protocol

from rankingcnn.errors import RunError

ATTEMPTS = 5
TIMEOUT_SECONDS = 60


class Reply(NamedTuple):
    status: str  # "ok", or why there is no age
    low: float | None = None
    high: float | None = None  # equal to `low` where the service gives no range


class Service(Protocol):
    title: str
    endpoint: str
    per_minute: float
    least_side: int
    sizes: range  # of a file, in bytes

    def detect(self, image: bytes) -> Reply:
        """For the largest face. A fault of this image is a reply, and any other raises."""


def stopped(title: str, code: object, advice: str = "") -> RunError:
    """Only the fault's code is shown, since a vendor's message may quote the key."""
    return RunError(f"{title} failed with {code}. {advice}The replies so far are kept, and the same command continues.")
