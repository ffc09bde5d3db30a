"""A race that a peer may fail to finish, and in which each runs in the fastest of its ways."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx

from bench.arrays import checked_error
from bench.errors import BenchmarkError
from bench.gpu.conversion import PEER_LIMIT_SECONDS
from bench.gpu.peers import Peer
from bench.gpu.vulkan import Device
from bench.host import Entrant, Host
from bench.programs import VULKAN
from bench.race import Result, turns
from bench.runtimes import KILN
from bench.session import Session
from bench.workload import Workload

BUDGET_MS = 30_000
"""The rounds stop short of `--rounds` where their timed runs would take longer than this."""


@dataclass(frozen=True)
class Outcome:
    results: dict[str, Result] = field(default_factory=dict)
    remarks: dict[str, list[str]] = field(default_factory=dict)
    """On how each peer got its time."""
    failures: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Lane:
    host: Host
    result: Result
    trial_ms: float


def _qualify(host: Host, runtime: str, workload: Workload, threads: int) -> _Lane:
    start = host.start(workload.inputs, threads)
    error = checked_error(runtime, start.output, workload.expected, workload.tolerance)
    return _Lane(host, Result(start, error), host.time_round())


def _fastest_lane(
    stack: ExitStack, session: Session, peer: Peer, workload: Workload, device: Device, outcome: Outcome
) -> _Lane | None:
    best, reason = None, ""
    recipes, kept = peer.recipes(workload.model, device), stack.enter_context(ExitStack())
    for settings, make in recipes.items():
        print(f"    {peer.runtime}: {settings}", file=sys.stderr)
        with ExitStack() as trial:
            try:
                file = make(Path(trial.enter_context(TemporaryDirectory(dir=session.scratch))))
                host = trial.enter_context(
                    Host(Entrant(peer.runtime, file, device=device), PEER_LIMIT_SECONDS)
                )
                lane = _qualify(host, peer.runtime, workload, max(session.threads))
                caveat = host.caveat()
            except BenchmarkError as error:
                reason = str(error)
                continue
            if not best or lane.trial_ms < best.trial_ms:
                kept.close()
                kept.enter_context(trial.pop_all())
                best = lane
                choice = f"is fastest for {settings}" if len(recipes) > 1 else None
                outcome.remarks[peer.runtime] = [remark for remark in (choice, caveat) if remark]
    if not best:
        outcome.failures[peer.runtime] = reason
    return best


def _in_graph_order(workload: Workload) -> Workload:
    """IREE and ncnn take their inputs by position."""
    names = [value.name for value in onnx.load(workload.model).graph.input]
    return replace(workload, inputs={name: workload.inputs[name] for name in names})


def contest(session: Session, workload: Workload, peers: Sequence[Peer], device: Device) -> Outcome:
    """Raises only if Kiln fails."""
    workload, outcome = _in_graph_order(workload), Outcome()
    ours = Entrant(KILN, session.compile(workload.model, f"--target={VULKAN}"), target=VULKAN)
    with ExitStack() as stack:
        lanes = {KILN: _qualify(stack.enter_context(Host(ours)), KILN, workload, max(session.threads))}
        for peer in peers:
            if lane := _fastest_lane(stack, session, peer, workload, device, outcome):
                lanes[peer.runtime] = lane
        affordable = int(BUDGET_MS / sum(lane.trial_ms for lane in lanes.values()))
        for runtime in turns(list(lanes), min(session.rounds, max(affordable, 1))):
            if runtime in outcome.failures:
                continue
            try:
                lanes[runtime].result.rounds_ms.append(lanes[runtime].host.time_round())
            except BenchmarkError as error:
                if runtime == KILN:
                    raise
                outcome.failures[runtime] = str(error)
    outcome.results.update(
        {name: lane.result for name, lane in lanes.items() if name not in outcome.failures}
    )
    return outcome
