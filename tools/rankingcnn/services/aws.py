"""Amazon Rekognition's DetectFaces, through boto3."""

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from agefaces.alignment import NO_FACE
from agefaces.images import OK
from rankingcnn.errors import InputError
from rankingcnn.services.interface import ATTEMPTS, TIMEOUT_SECONDS, Reply, stopped

IMAGE_FAULTS = ("InvalidImageFormatException", "ImageTooLargeException", "InvalidParameterException")
SET_UP = "Set up a region and credentials that allow rekognition:DetectFaces, as for any AWS tool. "


class Client:
    title = "AWS Rekognition"
    per_minute = 300.0
    least_side = 80
    sizes = range(1, 5_242_880 + 1)

    def __init__(self) -> None:
        # The standard mode retries what AWS says to: throttling, and faults of the server or the connection.
        retries = {"mode": "standard", "total_max_attempts": ATTEMPTS}
        try:
            self._client = boto3.Session().client(
                "rekognition", config=Config(retries=retries, read_timeout=TIMEOUT_SECONDS)
            )
        except (BotoCoreError, ValueError) as error:
            raise InputError(f"{self.title} is not set up ({type(error).__name__}). {SET_UP}") from None
        self.endpoint: str = self._client.meta.endpoint_url

    def detect(self, image: bytes) -> Reply:
        try:
            faces = self._client.detect_faces(Image={"Bytes": image}, Attributes=["AGE_RANGE"])["FaceDetails"]
            if not faces:
                return Reply(NO_FACE)
            ages = max(faces, key=lambda face: face["BoundingBox"]["Width"] * face["BoundingBox"]["Height"])["AgeRange"]
            return Reply(OK, ages["Low"], ages["High"])
        except ClientError as error:
            if (code := error.response["Error"]["Code"]) in IMAGE_FAULTS:
                return Reply(code)
            raise stopped(
                self.title, code, SET_UP * (not error.response["ResponseMetadata"].get("RetryAttempts"))
            ) from None
        except (BotoCoreError, KeyError) as error:
            raise stopped(self.title, type(error).__name__, SET_UP) from None
