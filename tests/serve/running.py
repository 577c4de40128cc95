"""A real server on loopback, for as long as a block lasts."""

import socket
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import uvicorn

from trimtab.serve.app import create_app
from trimtab.serve.guard import Settings


@contextmanager
def serving(model, vectors, **settings):
    app = create_app(model, vectors, Settings(**settings))
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield SimpleNamespace(url=url, scheduler=app.state.service.scheduler)
        finally:
            server.should_exit = True
            thread.join()
