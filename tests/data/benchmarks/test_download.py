import io
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from ngnn.data.benchmarks import download
from ngnn.data.formats import tu
from ngnn.errors import UserError

FILES = {"T_A.txt": "1, 2\n", "T_graph_indicator.txt": "1\n1\n", "T_graph_labels.txt": "1\n"}


def archive(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as bundle:
        for name, text in files.items():
            bundle.writestr(f"T/{name}", text)
    return buffer.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        status, body, size = self.server.reply
        self.send_response(status)
        self.send_header("Content-Length", str(size or len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.reply = 0, (200, archive(FILES), None)
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    "reply",
    [
        (200, archive(FILES)[:100], None),
        (200, archive(FILES)[:100], 5000),
        (200, b"\n<!DOCTYPE html><p>Sign in", None),
        (200, archive({"other.txt": ""}), None),
        (404, b"", None),
    ],
    ids=["half a zip", "cut connection", "web page", "other files", "not found"],
)
def test_failure_says_what_to_put_where_and_needs_no_clean_up(
    reply, server, load, tmp_path, monkeypatch
):
    monkeypatch.setattr(tu, "URL", server.url + "/{}.zip")
    good, server.reply = server.reply, reply
    with pytest.raises(UserError) as error:
        load("tu", name="T")
    for part in (f"{server.url}/T.zip", str(tmp_path / "TU/T/raw"), "T_A.txt"):
        assert part in str(error.value)
    server.reply = good
    assert load("tu", name="T").graphs.edge_index.tolist() == [[1, 0], [0, 1]]
    assert {path.name for path in tmp_path.glob("TU/T/raw/*")} - {".download.lock"} == set(FILES)


@pytest.mark.parametrize("reply", [(200, b"<html>", None), (200, b"1,2", 9), (200, b"", None)])
def test_a_bad_plain_file_is_not_kept(reply, server, tmp_path):
    server.reply = reply
    with pytest.raises(UserError, match=r"save it as .*val\.index"):
        download.fetch(f"{server.url}/42", tmp_path, ["val.index"])
    server.reply = (200, b"1,2,3", None)
    assert download.fetch(f"{server.url}/42", tmp_path, ["val.index"])[0].read_text() == "1,2,3"


def test_a_silent_server_times_out(tmp_path, monkeypatch):
    monkeypatch.setattr(download, "TIMEOUT_SECONDS", 0.05)
    with HTTPServer(("127.0.0.1", 0), Handler) as idle, pytest.raises(UserError, match="timed out"):
        download.fetch(f"http://127.0.0.1:{idle.server_port}/a", tmp_path, ["a"])


def test_concurrent_jobs_download_once_and_overwrite_nothing(server, tmp_path):
    (tmp_path / "T_graph_labels.txt").write_text("mine")
    with ThreadPoolExecutor(3) as pool:
        list(
            pool.map(lambda _: download.fetch(f"{server.url}/T.zip", tmp_path, ["T_A.txt"]), "abc")
        )
    assert server.requests == 1
    assert (tmp_path / "T_graph_labels.txt").read_text() == "mine"


def test_files_that_are_there_are_only_read(server, tmp_path):
    (tmp_path / "a").write_text("mine")
    download.fetch(f"{server.url}/a", tmp_path, ["a"])
    assert server.requests == 0
    assert [path.name for path in tmp_path.iterdir()] == ["a"]
