import pytest

import kiln


def runs_here(target):
    try:
        kiln.compile(lambda x: -x, (kiln.TensorSpec("float32", (1,)),), target=target)
    except kiln.LoadError:
        return False
    return True


@pytest.fixture(
    scope="session",
    params=["x86-64-v2", "x86-64-v3", "x86-64-v3-vnni", "x86-64-v4", "x86-64-v4-vnni", "x86-64-v4-dot"],
)
def target(request):
    """Each level has its own instructions for products of narrow numbers."""
    if not runs_here(request.param):
        pytest.skip(f"this CPU cannot run {request.param}")
    return request.param
