from pathlib import Path

import openvino

from bench.runtimes import Run


def load(file: Path, threads: int) -> Run:
    # Left alone, OpenVINO computes in bf16 where the CPU has it. With VNNI it also rounds the inputs of
    # quantised weights to bytes, which the file does not ask for.
    config = {
        "INFERENCE_PRECISION_HINT": "f32",
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
    }
    request = openvino.Core().compile_model(file, "CPU", config).create_infer_request()
    return lambda inputs: request.infer(inputs, share_inputs=True, share_outputs=True)[0]
