import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import trimtab
from tests import toys

openai = pytest.importorskip("openai")
httpx = pytest.importorskip("httpx")
serving = pytest.importorskip("tests.serve.running").serving


@pytest.fixture
def server(model, vector):
    model.hf_model.generation_config.eos_token_id = None
    with serving(model, {"mood": vector}, max_tokens=200) as running:
        running.client = openai.OpenAI(base_url=f"{running.url}/v1", api_key="none", max_retries=0)
        yield running


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.01)
    return condition()


def test_openai_client_gets_the_text_of_generate_streaming_or_not(server, model, vector):
    (expected,) = trimtab.generate(model, "Hello", vector, 0.5, tokens=12, seed=3).steered
    ask = {
        "model": server.client.models.list().data[0].id,
        "max_tokens": 12,
        "seed": 3,
        "extra_body": {"steering": {"mood": 0.5}},
    }
    messages = [{"role": "user", "content": "Hello"}]
    whole = server.client.chat.completions.create(messages=messages, **ask)
    assert whole.choices[0].message.content == expected
    assert (whole.choices[0].finish_reason, whole.usage.completion_tokens) == ("length", 12)
    with server.client.chat.completions.stream(
        messages=messages, stream_options={"include_usage": True}, **ask
    ) as stream:
        joined = stream.until_done().current_completion_snapshot
    assert (joined.choices[0].message.role, joined.choices[0].message.content) == ("assistant", expected)
    assert joined.usage == whole.usage


def test_stop_string_is_never_sent(server):
    ask = {"model": "", "prompt": "Hello", "max_tokens": 30, "temperature": 0}
    text = server.client.completions.create(**ask).choices[0].text
    chunks = list(server.client.completions.create(**ask, stop=text[20:29], stream=True))
    assert "".join(chunk.choices[0].text for chunk in chunks) == text[: text.index(text[20:29])]
    assert chunks[-1].choices[0].finish_reason == "stop"


@pytest.mark.parametrize("family", ["llama", "gemma2", "lfm2"])
def test_concurrent_requests_never_affect_each_other(family, ragged):
    model = toys.random_model(family)
    vectors = trimtab.extract(trimtab.record(model, ragged))
    named = {"a": vectors[0], "b": trimtab.Vector(vectors[2].directions, model.identity, positions="all")}
    asks = [("The day " * (1 + n % 5), "ab"[n % 2], (n - 8) / 3, 5 + n) for n in range(16)]
    with serving(model, named) as running, httpx.Client(base_url=running.url, timeout=60) as client:

        def ask(prompt, name, strength, tokens):
            body = {"prompt": prompt, "steering": {name: strength}, "max_tokens": tokens, "temperature": 0}
            return client.post("/v1/completions", json=body).json()["choices"][0]["text"]

        together = list(ThreadPoolExecutor(16).map(ask, *zip(*asks, strict=True)))
    alone = [
        trimtab.generate(model, p, named[v], s, format="plain", tokens=n, temperature=0).steered[0]
        for p, v, s, n in asks
    ]
    assert together == alone


@pytest.mark.parametrize(
    ("options", "status", "cause"),
    [
        ({"json": {"prompt": "a", "steering": {"other": 1}}}, 400, "unknown vector"),
        ({"json": {"prompt": "a", "max_tokens": 201}}, 400, "at most 200"),
        ({"json": {"prompt": "z " * 400}}, 400, "past the context"),
        ({"json": {"prompt": "a", "n": 2}}, 400, "n is not supported"),
        ({"content": '{"prompt": "a", "steering": {"mood": NaN}}'}, 400, "steering"),
        ({"content": "{"}, 400, "JSON"),
        ({"content": "x" * (2**20 + 1)}, 413, "bytes"),
        ({"json": {"prompt": "a"}, "headers": {"host": "example.test"}}, 403, "localhost"),
        ({"json": {"prompt": "a"}, "headers": {"origin": "http://example.test"}}, 403, "other sites"),
    ],
)
def test_bad_requests_get_errors_in_openais_form(server, options, status, cause):
    response = httpx.post(f"{server.url}/v1/completions", **options)
    assert response.status_code == status
    assert cause in response.json()["error"]["message"]


def test_api_key_is_needed_off_loopback_and_checked_when_set(model):
    from trimtab.serve.guard import Settings

    with pytest.raises(trimtab.InputError, match="API key"):
        Settings(host="0.0.0.0")
    with serving(model, {}, api_key="secret") as running:
        assert openai.OpenAI(base_url=f"{running.url}/v1", api_key="secret").models.list().data
        with pytest.raises(openai.AuthenticationError):
            openai.OpenAI(base_url=f"{running.url}/v1", api_key="wrong").models.list()


@pytest.mark.parametrize("stream", ["true", "false"])
def test_full_queue_refuses_and_a_client_that_leaves_frees_its_row(model, monkeypatch, stream):
    with serving(model, {}, max_batch=1, max_queue=0) as running:
        paused, step = threading.Event(), running.scheduler._step
        paused.set()
        monkeypatch.setattr(
            running.scheduler, "_step", lambda rows: time.sleep(0.01) if paused.is_set() else step(rows)
        )
        body = f'{{"prompt": "a", "stream": {stream}}}'
        head = f"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
        with socket.create_connection(("127.0.0.1", httpx.URL(running.url).port)) as client:
            client.sendall(f"{head}\r\n\r\n{body}".encode())
            assert eventually(lambda: running.scheduler.load == 1)
            assert httpx.post(f"{running.url}/v1/completions", json={"prompt": "a"}).status_code == 429
        assert eventually(lambda: running.scheduler.load == 0)
        paused.clear()
        assert (
            httpx.post(f"{running.url}/v1/completions", json={"prompt": "a", "max_tokens": 2}).status_code
            == 200
        )
