"""Each section measures one claim. Its docstring is its line in `--help`."""

from collections.abc import Callable, Iterator

from bench.sections.architectures import architectures
from bench.sections.budget import budget
from bench.sections.compile_time import compile_time
from bench.sections.determinism import determinism
from bench.sections.error_budget import error_budget
from bench.sections.free_shapes import free_shapes
from bench.sections.generation import generation, transcription
from bench.sections.gguf import gguf
from bench.sections.gpu import gpu
from bench.sections.gpu_results import gpu_results
from bench.sections.images import images
from bench.sections.int8 import int8
from bench.sections.language import language
from bench.sections.load import load
from bench.sections.matmul import matmul
from bench.sections.memory import memory
from bench.sections.ops import ops
from bench.sections.precision import precision
from bench.sections.pretrained import pretrained
from bench.sections.pt2 import pt2
from bench.sections.published import published, trees
from bench.sections.python_call import python_call
from bench.sections.quantizers import quantizers
from bench.sections.scale import scale
from bench.sections.server import server, traffic
from bench.sections.slices import slices
from bench.sections.speed import speed
from bench.sections.streams import streams
from bench.sections.sweep import sweep
from bench.sections.training import training, training_budget
from bench.session import Session
from bench.table import Table

SECTIONS: dict[str, Callable[[Session], Iterator[Table]]] = {
    "speed": speed,
    "architectures": architectures,
    "published": published,
    "trees": trees,
    "free-shapes": free_shapes,
    "matmul": matmul,
    "ops": ops,
    "load": load,
    "memory": memory,
    "budget": budget,
    "slices": slices,
    "compile-time": compile_time,
    "scale": scale,
    "streams": streams,
    "server": server,
    "traffic": traffic,
    "training": training,
    "training-budget": training_budget,
    "images": images,
    "precision": precision,
    "error-budget": error_budget,
    "int8": int8,
    "language": language,
    "generation": generation,
    "transcription": transcription,
    "gguf": gguf,
    "quantizers": quantizers,
    "pretrained": pretrained,
    "gpu": gpu,
    "gpu-results": gpu_results,
    "pt2": pt2,
    "python-call": python_call,
    "determinism": determinism,
    "sweep": sweep,
}
