"""Cloud services that estimate ages. This package alone sends a face off the machine, and only with consent."""

import hashlib
import importlib
import logging
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from functools import partial
from urllib.parse import urlsplit

import cv2

from agefaces.cache import Memory
from agefaces.images import Pixels
from rankingcnn.errors import InputError
from rankingcnn.extras import require
from rankingcnn.services.interface import Reply, Service
from rankingcnn.watcher import Watcher, spell_duration

log = logging.getLogger(__name__)

CACHE_FILE = "services-1.sqlite"
VENDOR_HOSTS = (".amazonaws.com", ".api.aws", ".azure.com", ".microsoft.com")


def open_service(name: str) -> Service:
    require(name)
    service: Service = importlib.import_module(f"{__name__}.{name}").Client()
    address = urlsplit(service.endpoint)
    if address.scheme != "https" and address.hostname not in ("localhost", "127.0.0.1", "::1"):
        raise InputError(f"The endpoint of {service.title} must start with https://, since faces and keys go to it.")
    return service


def ask(
    service: Service,
    faces: Callable[[], Iterable[Pixels]],
    agreed: int | None,
    per_minute: float | None,
    watcher: Watcher,
) -> list[Reply]:
    """A reply for each face. `agreed` is how many uploads the user has consented to in advance."""
    host = urlsplit(service.endpoint).hostname or ""
    # A vendor's regions share their replies. Another server's must not pass for the vendor's.
    origin = service.title if host.endswith(VENDOR_HOSTS) else f"{service.title} at {host}"
    keys = [f"{origin} {face.shape} {hashlib.sha256(face.tobytes()).hexdigest()}" for face in faces()]
    pace = _Pace(60 / (per_minute or service.per_minute))
    with closing(Memory(CACHE_FILE, precious=True)) as memory:
        if new := sum(not memory.has(key) for key in set(keys)):
            _get_consent(f"{new:,} face crop(s) to {service.title} at {host}", new, agreed, watcher)
            log.info("Uploading %s crop(s), which takes about %s.", f"{new:,}", spell_duration(new * pace.seconds))
        with watcher.task(f"Asking {service.title}", new) as advance:

            def upload(face: Pixels) -> Reply:
                image = cv2.imencode(".png", face)[1].tobytes()
                if min(face.shape[:2]) < service.least_side or len(image) not in service.sizes:
                    return Reply("outside the service's size limits")
                pace.wait()
                reply = service.detect(image)
                advance(1)
                return reply

            pairs = zip(keys, faces(), strict=True)
            return [Reply(*memory.recall(key, partial(upload, face))) for key, face in pairs]


def _get_consent(what: str, count: int, agreed: int | None, watcher: Watcher) -> None:
    if count > (agreed or 0) and not watcher.consent(f"Upload {what}? The vendor may charge for each."):
        raise InputError(f"Nothing was uploaded. To send {what}, give --upload {count}.")


class _Pace:
    def __init__(self, seconds: float) -> None:
        self.seconds, self._next = seconds, 0.0

    def wait(self) -> None:
        time.sleep(max(0, self._next - time.monotonic()))
        self._next = time.monotonic() + self.seconds
