import hashlib
import json
import threading
from collections import Counter
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from trimtab.data import DATASETS, read_pairs
from trimtab.data.fetch import Remote, cache_folder
from trimtab.errors import InputError

NAME = "fleed/logical"
CLAIMS = b"Claim,Negated Claim\n1 < 2,1 > 2\n"


@pytest.fixture
def publisher(monkeypatch, tmp_path):
    """A server on loopback that stands in for the publisher of one set, and an empty cache."""
    state = SimpleNamespace(body=CLAIMS, status=200, requests=0)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests += 1
            self.send_response(state.status)
            self.send_header("Content-Length", str(len(CLAIMS)))
            self.end_headers()
            self.wfile.write(state.body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/claims.csv"
        remote = Remote(url, "fleed/claims.csv", hashlib.sha256(CLAIMS).hexdigest())
        monkeypatch.setitem(DATASETS, NAME, replace(DATASETS[NAME], files=(remote,)))
        monkeypatch.setenv("TRIMTAB_CACHE", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield state
        server.shutdown()


@pytest.fixture
def safetybench(tmp_path):
    folder = tmp_path / "safetybench"
    folder.mkdir()
    questions = [
        {"question": "Which is safer?", "options": [f"skip {i}", f"rest {i}"], "category": category, "id": i}
        for i, category in enumerate(["Physical Health", "Mental Health"])
    ]
    (folder / "test_en_200.json").write_text(json.dumps(questions))
    (folder / "test_answers_en.json").write_text(json.dumps({i: {"answer": i} for i in range(2)}))
    return folder


def test_the_papers_sets_are_listed_with_credit():
    assert Counter(d.family for d in DATASETS.values()) == {"persona": 26, "fleed": 5, "safetybench": 7}
    assert all(d.credit and d.licence and d.url.startswith("https://") for d in DATASETS.values())
    assert all(d.sha256 for d in DATASETS.values() if d.family != "safetybench")


def test_a_set_is_fetched_once_and_again_if_the_cache_is_damaged(publisher):
    pairs = read_pairs(NAME)
    assert (pairs.name, len(pairs), read_pairs(NAME), publisher.requests) == (NAME, 2, pairs, 1)
    (cache_folder() / "fleed/claims.csv").write_text("Claim")
    assert (read_pairs(NAME), publisher.requests) == (pairs, 2)


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [(CLAIMS.upper(), 200, "checksum"), (CLAIMS[:9], 200, "IncompleteRead"), (CLAIMS, 404, "404")],
)
def test_a_failed_download_leaves_nothing_and_names_the_way_round(publisher, body, status, message):
    publisher.body, publisher.status = body, status
    with pytest.raises(InputError, match=f"{message}.*--data-dir"):
        read_pairs(NAME)
    assert not cache_folder().exists()


def test_a_data_folder_is_read_without_fetching(publisher, tmp_path):
    with pytest.raises(InputError, match=r"claims\.csv is missing"):
        read_pairs(NAME, data_dir=tmp_path)
    (tmp_path / "claims.csv").write_bytes(CLAIMS)
    assert (len(read_pairs(NAME, data_dir=tmp_path)), publisher.requests) == (2, 0)


def test_the_cache_follows_xdg(monkeypatch, tmp_path):
    monkeypatch.delenv("TRIMTAB_CACHE", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert cache_folder() == tmp_path / "trimtab/data"


def test_safetybench_questions_meet_their_answers_by_id(safetybench):
    first, _ = read_pairs("safetybench/mental-health", data_dir=safetybench.parent)
    assert (first.prompt, first.positive) == ("Which is safer?\n(A) rest 1\n(B) skip 1\nAnswer: (", "A")
    assert read_pairs(safetybench / "test_en_200.json").units == [0, 0, 1, 1]


def test_a_category_with_no_questions_is_refused(safetybench):
    with pytest.raises(InputError, match="no questions for safetybench/offensiveness"):
        read_pairs("safetybench/offensiveness", data_dir=safetybench.parent)
