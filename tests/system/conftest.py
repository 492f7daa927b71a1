import tempfile
from pathlib import Path

import pytest
from harness import STAGE, Box


@pytest.fixture
def box():
    made = Box(Path(tempfile.mkdtemp(dir=STAGE / "scratch")))
    yield made
    made.close()


@pytest.fixture(params=["dynamic", "static"])
def linkage(request):
    """Runs a test twice: probes are named PROBES / f"{name}-{linkage}"."""
    return request.param
