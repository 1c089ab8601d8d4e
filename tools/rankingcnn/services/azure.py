"""Azure Face's detection, through azure-ai-vision-face."""

import os

from azure.ai.vision.face import FaceClient
from azure.core.credentials import AzureKeyCredential
from azure.core.exceptions import AzureError, HttpResponseError

from agefaces.alignment import NO_FACE
from agefaces.images import OK
from rankingcnn.errors import InputError
from rankingcnn.services.interface import ATTEMPTS, TIMEOUT_SECONDS, Reply, stopped

ENDPOINT, KEY = "AZURE_FACE_API_ENDPOINT", "AZURE_FACE_API_ACCOUNT_KEY"
IMAGE_FAULTS = ("InvalidImage", "InvalidImageSize")
ADVICE = {
    401: f"Check {KEY}. ",
    403: "Age is a limited-access feature, which Microsoft must approve for your key. ",
    429: "Lower --per-minute, or wait for the quota. ",
}


class Client:
    title = "Azure Face"
    per_minute = 20.0  # the free tier's limit
    least_side = 36
    sizes = range(1024, 6_000_000 + 1)

    def __init__(self) -> None:
        self.endpoint, key = (os.environ.get(name, "").strip() for name in (ENDPOINT, KEY))
        if not (self.endpoint and key):
            raise InputError(f"{self.title} needs the environment variables {ENDPOINT} and {KEY}.")
        self._client = FaceClient(
            self.endpoint.rstrip("/"),
            AzureKeyCredential(key),
            api_version="v1.0",  # the SDK's default is a preview
            retry_total=ATTEMPTS - 1,
            retry_status=ATTEMPTS - 1,
            permit_redirects=False,  # the face must go to the host that the user agreed to
            read_timeout=TIMEOUT_SECONDS,
        )

    def detect(self, image: bytes) -> Reply:
        try:
            faces = self._client.detect(
                image,
                detection_model="detection_01",  # the later ones give no age
                recognition_model="recognition_01",
                return_face_id=False,  # an id needs an approval of its own, and makes Azure keep the face
                return_face_attributes=["age"],
                retry_on_methods=["POST"],  # or a 429 without Retry-After would not be retried
            )
            age = float(faces[0]["faceAttributes"]["age"]) if faces else None  # the largest face comes first
            return Reply(NO_FACE) if age is None else Reply(OK, age, age)
        except HttpResponseError as error:
            code = error.error.code if error.error else None
            if error.status_code == 400 and code in IMAGE_FAULTS:
                return Reply(str(code))
            raise stopped(self.title, f"{error.status_code} {code}", ADVICE.get(error.status_code or 0, "")) from None
        except (AzureError, KeyError, TypeError, ValueError) as error:
            raise stopped(self.title, type(error).__name__) from None
