from collections.abc import Iterator
from importlib.metadata import version

from bench.gpu.contest import contest
from bench.gpu.device import chosen_device, describe_device
from bench.gpu.latency import latency_table
from bench.gpu.peers import PEERS
from bench.gpu.products import product_table
from bench.session import Session
from bench.table import Table
from bench.workload import STANDARD


def gpu(session: Session) -> Iterator[Table]:
    """The nine workloads on a Vulkan device against IREE, ncnn and PyTorch, and products against cuBLAS."""
    device = chosen_device(session)
    description = describe_device(device)
    if not device:
        yield description
        return
    peers = []
    for peer in PEERS:
        if reason := peer.reason_for_absence(device):
            description.add(peer.runtime, f"Left out: {reason}")
        else:
            description.add(peer.runtime, version(peer.package))
            peers.append(peer)
    yield description

    outcomes = {}
    for name in session.names(STANDARD):
        with session.measuring(name):
            outcomes[name] = contest(session, session.workload(name), peers, device)
    yield latency_table(outcomes, [peer.runtime for peer in peers])
    yield product_table(session, device, has_cuda=any(peer.needs_cuda for peer in peers))
