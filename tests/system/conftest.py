import tempfile
from pathlib import Path

import pytest
from harness import STAGE, Box
from network import KERNELS, Network


@pytest.fixture
def box():
    made = Box(Path(tempfile.mkdtemp(dir=STAGE / "scratch")))
    yield made
    made.close()


@pytest.fixture(params=["dynamic", "static"])
def linkage(request):
    """Runs a test twice: probes are named PROBES / f"{name}-{linkage}"."""
    return request.param


@pytest.fixture(params=KERNELS)
def net(request, box):
    """A resolver and servers outside the sandbox. Runs a test once for each kind of kernel."""
    box.env.update(KERNELS[request.param])
    network = Network(box)
    yield network
    network.close()
