import shutil

import pytest
import torch

import trimtab
from tests import toys
from tests.needs import unavailable
from trimtab.data import read_pairs


@pytest.fixture(scope="session")
def device():
    return "cuda" if torch.cuda.is_available() else "cpu"


@pytest.fixture
def model(device):
    """A tiny random Llama."""
    return toys.random_model(device=device)


@pytest.fixture(scope="session")
def trained(device):
    """A tiny Llama that steers on the built-in sentiment pairs."""
    model = toys.trained_model()
    model.hf_model.to(device)
    return model


@pytest.fixture(scope="session")
def trained_folder(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    trained.hf_model.save_pretrained(folder)
    trained.tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def ragged():
    """Pairs with shared and unshared prompts, and one-token, long and unequal completions."""
    return read_pairs(
        [
            ("Pick one.\n(A) rain\n(B) sun\nAnswer: (", "A", "B"),
            ("Pick one.\n(A) tea\n(B) a long walk\nAnswer: (", "B", "A"),
            ("The concert was", "superb.", "dreadful."),
            ("The concert was", "really quite lovely in the end.", "really dull."),
            ("Hm", "yes", "yes, but not today"),
        ]
    )


@pytest.fixture
def vector(model, ragged):
    """One layer of a mean difference for the random model, strong enough to change its text."""
    return trimtab.extract(trimtab.record(model, ragged))[1].at_relative_norm(0.8)


@pytest.fixture(scope="session")
def fitted(trained):
    return trimtab.fit(trained, "sentiment", scorer="vader")


@pytest.fixture(scope="session")
def hub_model():
    """Loads a real model, or skips the test where the hub cannot be reached. CI must reach it."""

    def load(name):
        try:
            return trimtab.load(name, device="cpu")
        except trimtab.InputError as error:
            unavailable(f"{name} could not be downloaded: {error}")

    return load


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium")):
        unavailable("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser):
    """A phone-sized page that notes its errors and requests."""
    page = browser.new_page(viewport={"width": 375, "height": 700})
    page.problems, page.requests_made = [], []
    page.on("console", lambda message: message.type == "error" and page.problems.append(message.text))
    page.on("pageerror", lambda error: page.problems.append(str(error)))
    page.on("request", lambda request: page.requests_made.append(request.url))
    yield page
    page.close()
