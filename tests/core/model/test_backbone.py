import errno
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from plmsearch.errors import AccessError, InputError, NotFoundError, StateError, UnavailableError
from plmsearch.model.backbone import OFFLINE_FOLDER, WEIGHTS, Backbone

COMMIT = "a" * 40
FILES = {"config.json": b'{"model_type": "esm", "num_hidden_layers": 3}', "pytorch_model.bin": b"weights"}


class Hub(BaseHTTPRequestHandler):
    """This answers as the Hugging Face hub does. It has `lab/open` and `lab/gated`, each with FILES."""

    def do_HEAD(self):
        _, _, model, _, revision, name = self.path.split("/")
        if model == "gated":
            self.reply(403, {"X-Error-Code": "GatedRepo"})
        elif model != "open":
            self.reply(401, {"X-Error-Code": "RepoNotFound"})
        elif revision not in ("main", COMMIT):
            self.reply(404, {"X-Error-Code": "RevisionNotFound"})
        elif name not in FILES:
            self.reply(404, {"X-Error-Code": "EntryNotFound"})
        else:
            etag = hashlib.sha256(FILES[name]).hexdigest()
            self.reply(200, {"X-Repo-Commit": COMMIT, "ETag": etag, "Content-Length": len(FILES[name])})

    def do_GET(self):
        if "/resolve/" not in self.path:
            self.reply(404, {})
            return
        self.do_HEAD()
        self.wfile.write(FILES[self.path.rpartition("/")[2]])

    def reply(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv(OFFLINE_FOLDER, raising=False)
        yield
        server.shutdown()


def test_either_weights_file_is_downloaded_and_then_needs_no_network(monkeypatch):
    backbone = Backbone("lab/open").pinned()
    assert backbone == Backbone("lab/open", COMMIT)
    assert backbone.file(*WEIGHTS).read_bytes() == b"weights"
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert backbone.file(*WEIGHTS).read_bytes() == b"weights"
    assert backbone.depth() == 3


@pytest.mark.parametrize(
    ("backbone", "error", "message"),
    [
        (Backbone("lab/absent"), NotFoundError, "no model lab/absent"),
        (Backbone("lab/gated"), AccessError, "lab/gated is gated"),
        (Backbone("lab/open", "b" * 40), NotFoundError, "has no revision bbb"),
        (Backbone("no/such/folder"), InputError, "neither a folder nor a name"),
    ],
)
def test_a_failed_download_names_its_cause(backbone, error, message):
    with pytest.raises(error, match=message):
        backbone.file(*WEIGHTS)


def test_a_file_is_called_missing_only_if_the_hub_says_so(monkeypatch):
    backbone = Backbone("lab/open", COMMIT)
    with pytest.raises(NotFoundError, match=r"has no spiece\.model"):
        backbone.file("spiece.model")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(UnavailableError, match=r"cannot download lab/open \(.*offline mode.*Check the network"):
        backbone.file(*WEIGHTS)


def test_a_full_disk_is_not_taken_for_a_missing_file(monkeypatch, tmp_path):
    def fill_disk(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("huggingface_hub.file_download.http_get", fill_disk)
    with pytest.raises(StateError, match=f"cannot save lab/open in {tmp_path}/cache: No space left"):
        Backbone("lab/open", COMMIT).file(*WEIGHTS)


def test_a_copy_is_used_in_place_of_the_hub(monkeypatch, tmp_path):
    backbone = Backbone("lab/open", COMMIT)
    backbone.copy_to(tmp_path / "models")
    monkeypatch.setenv(OFFLINE_FOLDER, str(tmp_path / "models"))
    assert backbone.file(*WEIGHTS) == tmp_path / "models" / f"lab--open--{COMMIT}" / "pytorch_model.bin"


@pytest.mark.parametrize(
    ("text", "error", "message"), [('{"model_t', StateError, "as JSON"), ("{}", InputError, "not a language model")]
)
def test_a_bad_configuration_is_refused(tmp_path, text, error, message):
    (tmp_path / "config.json").write_text(text)
    with pytest.raises(error, match=message):
        Backbone(str(tmp_path)).depth()
