from collections.abc import Iterator
from pathlib import Path

from bench.arrays import checked_error
from bench.gpu.device import chosen_device, describe_device
from bench.host import Entrant, first_output
from bench.models import pretrained_minilm
from bench.programs import VULKAN
from bench.runtimes import KILN, KILN_LANGUAGE, LLAMA_CPP
from bench.sections.language import QUANTIZATION_NOISE, model_file, random_text
from bench.session import Session
from bench.table import Table, count, scientific
from bench.workload import STANDARD, Workload

SHAPES = ((1, 1), (1, 16), (1, 128), (3, 77), (8, 33), (2, 257), (1, 512))
FORMAT, PROMPT, CONTINUATION = "q4_K", 16, 4


def error_on_vulkan(executable: Path, workload: Workload) -> float:
    output = first_output(Entrant(KILN, executable, target=VULKAN), workload.inputs, threads=1)
    return checked_error("Kiln", output, workload.expected, workload.tolerance)


def workload_table(session: Session) -> Table:
    table = Table(
        "Error on Vulkan against PyTorch, as a share of the largest expected value",
        {"Workload": None, "Error": scientific},
    )
    for name in session.names(STANDARD):
        with session.measuring(name):
            workload = session.workload(name)
            table.add(name, error_on_vulkan(session.compile(workload.model, f"--target={VULKAN}"), workload))
    return table


def minilm_table(session: Session) -> Table:
    table = Table(
        f"Error of one build of {pretrained_minilm.REPOSITORY} on Vulkan against ONNX Runtime",
        {"Batch": count, "Length": count, "Error": scientific},
    )
    with session.recording_failure("pretrained minilm"):
        model = pretrained_minilm.download()
        executable = session.compile(model, f"--target={VULKAN}")
        for batch, length, workload in pretrained_minilm.workloads(model, SHAPES):
            with session.measuring(f"minilm at {batch} x {length}"):
                table.add(batch, length, error_on_vulkan(executable, workload))
    return table


def llama_table(session: Session) -> Table:
    table = Table(
        f"Error of a {FORMAT} Llama's logits on Vulkan, after a prompt of {PROMPT} tokens",
        {"Tokens decoded": count, "Against the CPU image": scientific, "Against llama.cpp": scientific},
    )
    with session.recording_failure("llama"):
        model = model_file(session, FORMAT)
        entrants = [
            Entrant(KILN_LANGUAGE, session.compile(model, f"--target={VULKAN}"), target=VULKAN),
            Entrant(KILN_LANGUAGE, session.compile(model, "--target=host", name="cpu")),
            Entrant(LLAMA_CPP, model),
        ]
        for decoded in 0, 1, CONTINUATION:
            with session.measuring(f"llama, tokens decoded: {decoded}"):
                inputs = random_text(PROMPT, decoded)
                ours, *theirs = (first_output(each, inputs, max(session.threads)) for each in entrants)
                table.add(
                    decoded, *(checked_error("Kiln", ours, each, QUANTIZATION_NOISE) for each in theirs)
                )
    return table


def gpu_results(session: Session) -> Iterator[Table]:
    """The errors on a Vulkan device of the nine workloads, the published MiniLM and a q4_K Llama."""
    device = chosen_device(session)
    yield describe_device(device)
    if device:
        yield workload_table(session)
        yield minilm_table(session)
        yield llama_table(session)
