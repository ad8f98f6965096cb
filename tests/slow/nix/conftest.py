import contextlib

import pytest
from nix_machine import Machine


@pytest.fixture(scope="session")
def machine():
    with contextlib.closing(Machine()) as made:
        yield made
