"""Language models with random weights, as GGUF files that have no tokenizer."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np

from bench.arrays import Array, Arrays
from bench.drafts import drafting

FORMATS = ("q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "q2_K", "q3_K", "q4_K", "q5_K", "q6_K", "iq4_nl", "iq4_xs")


def ggml_type(name: str) -> gguf.GGMLQuantizationType:
    return gguf.GGMLQuantizationType[name.upper()]


@dataclass(frozen=True)
class Llama:
    """By default the benchmark's, of 246 million weights, whose rows fit every format."""

    layers: int = 16
    width: int = 1024
    hidden: int = 2816
    heads: int = 16
    key_heads: int = 4
    vocabulary: int = 32000
    context: int = 2048
    architecture: str = "llama"
    experts: int = 0
    chosen_experts: int = 2
    window: int = 0

    def metadata(self) -> dict[str, object]:
        own: dict[str, object] = {
            "block_count": self.layers,
            "context_length": self.context,
            "embedding_length": self.width,
            "feed_forward_length": self.hidden,
            "attention.head_count": self.heads,
            "attention.head_count_kv": self.key_heads,
            "attention.layer_norm_rms_epsilon": 1e-5,
            "rope.dimension_count": self.width // self.heads,
            "vocab_size": self.vocabulary,
        }
        if self.experts:
            own |= {
                "expert_count": self.experts,
                "expert_used_count": self.chosen_experts,
                "expert_feed_forward_length": self.hidden,
            }
        if self.window:
            own["attention.sliding_window"] = self.window
        return {f"{self.architecture}.{key}": value for key, value in own.items()} | {
            "tokenizer.ggml.model": "none"
        }

    def _layer(self) -> dict[str, tuple[int, ...]]:
        width, head, kind = self.width, self.width // self.heads, self.architecture
        outputs = {"attn_q": width, "attn_k": head * self.key_heads, "attn_v": head * self.key_heads}
        outputs = {"attn_qkv": sum(outputs.values())} if kind == "phi3" else outputs
        shapes: dict[str, tuple[int, ...]] = {
            "attn_norm": (width,),
            "post_attention_norm" if kind == "gpt-oss" else "ffn_norm": (width,),
        }
        shapes |= {name: (count, width) for name, count in (outputs | {"attn_output": width}).items()}
        inner = (
            {"ffn_up": (2 * self.hidden, width)}
            if kind == "phi3"
            else dict.fromkeys(("ffn_gate", "ffn_up"), (self.hidden, width))
        )
        inner["ffn_down"] = (width, self.hidden)
        if self.experts:
            shapes |= {"ffn_gate_inp": (self.experts, width)} | {
                f"{name}_exps": (self.experts, *shape) for name, shape in inner.items()
            }
        else:
            shapes |= inner
        biased = {
            "qwen2": list(outputs),
            "gpt-oss": [name for name, shape in shapes.items() if len(shape) > 1],
        }.get(kind, [])
        if kind in ("qwen3", "qwen3moe", "gemma3"):
            shapes |= {"attn_q_norm": (head,), "attn_k_norm": (head,)}
        if kind.startswith("gemma"):
            shapes |= {"post_attention_norm": (width,), "post_ffw_norm": (width,)}
        if kind == "gpt-oss":
            shapes["attn_sinks"] = (self.heads,)
        return {f"{name}.weight": shape for name, shape in shapes.items()} | {
            f"{name}.bias": shapes[name][:-1] for name in biased
        }

    def tensors(self) -> Arrays:
        """Matrices in f16 that keep their input's size, and gains near one. Routers and biases are f32."""
        shapes = {
            "token_embd.weight": (self.vocabulary, self.width),
            **{f"blk.{i}.{name}": shape for i in range(self.layers) for name, shape in self._layer().items()},
            "output_norm.weight": (self.width,),
            **(
                {}
                if self.architecture.startswith("gemma")
                else {"output.weight": (self.vocabulary, self.width)}
            ),
        }
        random = np.random.default_rng(0)

        def draw(name: str, shape: tuple[int, ...]) -> Array:
            if name.endswith(".bias"):
                return random.uniform(-0.5, 0.5, shape).astype(np.float32)
            if len(shape) == 1:
                return random.uniform(0.75, 1.25, shape).astype(np.float32)
            return np.asarray(
                random.standard_normal(shape, np.float32) * shape[-1] ** -0.5,
                np.float32 if "gate_inp" in name else np.float16,
            )

        return {name: draw(name, shape) for name, shape in shapes.items()}


def write_gguf(
    path: Path, metadata: Mapping[str, object], tensors: Arrays, architecture: str = "llama"
) -> Path:
    """A tensor of blocks is a structured array whose one field has the format's name."""
    with drafting(path) as draft:
        writer = gguf.GGUFWriter(draft, architecture)
        for key, value in metadata.items():
            kind = gguf.GGUFValueType.UINT32 if type(value) is int else gguf.GGUFValueType.get_type(value)
            writer.add_key_value(key, value, kind)
        for name, tensor in tensors.items():
            if tensor.dtype.names:
                writer.add_tensor(name, tensor.view(np.uint8), raw_dtype=ggml_type(tensor.dtype.names[0]))
            else:
                writer.add_tensor(name, tensor)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
    return path
