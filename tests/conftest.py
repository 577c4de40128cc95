import pytest
import torch

from tests import toys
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
