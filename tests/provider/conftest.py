import uuid

import pytest

from conformance_kit.provider.proof import VARIANTS
from tests.provider.support import Caller, started


@pytest.fixture(scope="session")
def reference():
    with started("reference-provider", env={"PORT": "0", "STEP_DELAY_MS": "2"}) as url:
        yield url


@pytest.fixture(scope="session")
def variants():
    with started(*VARIANTS) as url:
        yield url


@pytest.fixture
def caller(reference):
    """A tenant that no other test has used."""
    caller = Caller(reference, uuid.uuid4().hex)
    with caller.http:
        yield caller
