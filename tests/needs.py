"""Tests that need a program or a download."""

import os

import pytest


def unavailable(why):
    """Skip, saying why; in CI, where everything is installed, fail."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(why)
