"""The vendors' real SDKs against a loopback server that follows their specifications."""

import base64
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import cv2
import numpy as np
import pytest

from rankingcnn import InputError, RunError
from rankingcnn.services import ask, open_service
from rankingcnn.watcher import Watcher
from support import cli, refusal, rows

KEY = "dummy-secret-key"
SERVICES = pytest.mark.parametrize("name", ["aws", "azure"])
FAULTS = {  # status and code, at AWS and at Azure
    "throttled": ((400, "ProvisionedThroughputExceededException"), (429, "429")),
    "broken": ((500, "InternalServerError"), (500, "InternalServerError")),
    "bad image": ((400, "InvalidImageFormatException"), (400, "InvalidImage")),
    "bad key": ((400, "UnrecognizedClientException"), (401, "401")),
    "not allowed": ((400, "AccessDeniedException"), (403, "UnsupportedFeature")),
}


class Vendor(BaseHTTPRequestHandler):
    """A face's age is its first pixel's blue, and 0 means that there is no face."""

    def do_POST(self):
        body, is_azure = self.rfile.read(int(self.headers["Content-Length"])), "/face/" in self.path
        self.server.seen.append((self.path, self.headers, body))
        if self.server.faults and (fault := self.server.faults.pop(0)):
            status, code = FAULTS[fault][is_azure]
            return self.answer(
                status, {"error": {"code": code, "message": KEY}} if is_azure else {"__type": code, "message": KEY}
            )
        image = body if is_azure else base64.b64decode(json.loads(body)["Image"]["Bytes"])
        age = int(cv2.imdecode(np.frombuffer(image, np.uint8), cv2.IMREAD_COLOR)[0, 0, 0])
        faces = [(0.6, age), (0.1, 99)] if age else []
        if is_azure:
            box = dict.fromkeys(("top", "left", "width", "height"), 50)
            return self.answer(200, [{"faceRectangle": box, "faceAttributes": {"age": float(n)}} for _, n in faces])
        details = [{"BoundingBox": {"Width": s, "Height": s}, "AgeRange": {"Low": n, "High": n + 6}} for s, n in faces]
        return self.answer(200, {"FaceDetails": details[::-1]})

    def answer(self, status, document):
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Vendor) as server:
        server.seen, server.faults, server.waits = [], [], []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        address = f"http://127.0.0.1:{server.server_port}"
        variables = {
            **dict.fromkeys(("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_REKOGNITION", "AZURE_FACE_API_ENDPOINT"), address),
            **dict.fromkeys(("AWS_SECRET_ACCESS_KEY", "AZURE_FACE_API_ACCOUNT_KEY"), KEY),
            **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), str(tmp_path / "none")),
            **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1"),
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_DEFAULT_REGION": "eu-west-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "RANKINGCNN_CACHE": str(tmp_path / "cache"),
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        monkeypatch.delenv("AWS_PROFILE", raising=False)
        monkeypatch.setattr(time, "sleep", server.waits.append)
        yield server
        server.shutdown()


def asked(name, *ages, agreed=100, side=100):
    faces = [np.random.default_rng(age).integers(0, 256, (side, side, 3), np.uint8) for age in ages]
    for face, age in zip(faces, ages, strict=True):
        face[0, 0, 0] = age
    return [tuple(reply) for reply in ask(open_service(name), lambda: faces, agreed, None, Watcher())]


def test_aws_is_asked_for_the_range_and_both_ends_are_kept(server):
    assert asked("aws", 17, 0) == [("ok", 17, 23), ("no face found", None, None)]
    _, headers, body = server.seen[0]
    assert headers["X-Amz-Target"] == "RekognitionService.DetectFaces" and json.loads(body)["Attributes"] == [
        "AGE_RANGE"
    ]


def test_azure_is_asked_for_an_age_and_no_id(server):
    assert asked("azure", 17, 0) == [("ok", 17, 17), ("no face found", None, None)]
    path, headers, _ = server.seen[0]
    wanted = {"returnFaceAttributes": ["age"], "returnFaceId": ["false"], "detectionModel": ["detection_01"]}
    assert urlsplit(path).path == "/face/v1.0/detect" and wanted.items() <= parse_qs(urlsplit(path).query).items()
    assert (headers["Ocp-Apim-Subscription-Key"], headers["Content-Type"]) == (KEY, "application/octet-stream")
    assert 2 < max(server.waits) <= 3


@SERVICES
def test_nothing_is_sent_without_consent_or_paid_for_twice(server, name):
    with pytest.raises(InputError, match="give --upload 3"):
        asked(name, 1, 2, 2, 0, agreed=2)
    assert not server.seen
    assert asked(name, 1, 2, 2, 0, agreed=3) == asked(name, 1, 2, 2, 0, agreed=None) and len(server.seen) == 3
    assert asked(name, 5, side=16) == [("outside the service's size limits", None, None)] and len(server.seen) == 3


@SERVICES
def test_only_passing_faults_are_retried(server, name):
    server.faults += ["throttled", "broken", None, "bad image"]
    first, second = asked(name, 1, 2)
    assert first[:2] == ("ok", 1) and second[0].startswith("InvalidImage") and len(server.seen) == 4
    server.faults += ["throttled"] * 9
    with pytest.raises(RunError):
        asked(name, 3)
    assert len(server.seen) == 4 + 5


@SERVICES
@pytest.mark.parametrize("fault", ["bad key", "not allowed"])
def test_a_refusal_stops_at_once_and_the_rerun_continues(server, name, fault, tmp_path, caplog):
    server.faults += [None, fault]
    with pytest.raises(RunError, match=FAULTS[fault][name == "azure"][1]) as stop:
        asked(name, 1, 2, 3)
    assert len(server.seen) == 2 and KEY not in f"{stop.value}{caplog.text}"
    assert [reply[1] for reply in asked(name, 1, 2, 3, agreed=2)] == [1, 2, 3]
    assert not any(KEY.encode() in path.read_bytes() for path in (tmp_path / "cache").iterdir())


def test_the_study_uploads_only_the_photos_that_it_judges(server, young_faces):
    Path("none.toml").write_text("[systems]")
    command = ("borderline", "--data", young_faces, "--recipe", "none.toml", "--service", "aws", "--yes")
    assert "Nothing was uploaded" in refusal(*command) and not server.seen
    cli(*command, "--upload", 1000)
    judged = [row for row in rows(Path("runs/borderline/faces.csv")) if row["split"] != "train"]
    first, table = rows(Path("runs/borderline/aws.csv"))[-1], rows(Path("runs/borderline/predictions.csv"))
    assert len(server.seen) == len(judged) and int(first["high"]) == int(first["low"]) + 6
    assert (table[-1]["aws"], table[-1]["aws_middle"]) == (first["low"], str(int(first["low"]) + 3))
