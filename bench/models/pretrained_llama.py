"""A pretrained Llama as a GGUF file, to hold against the same weights from transformers."""

from pathlib import Path

import gguf

from bench.models.llama import Llama, write_gguf

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"


def write(path: Path) -> Path:
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(REPOSITORY, dtype="float32")
    config = model.config
    sizes = Llama(
        config.num_hidden_layers,
        config.hidden_size,
        config.intermediate_size,
        config.num_attention_heads,
        config.num_key_value_heads,
        config.vocab_size,
        config.max_position_embeddings,
    )
    names, tensors = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, sizes.layers), {}
    for name, parameter in model.named_parameters():
        weight = parameter.detach().numpy()
        if "q_proj" in name or "k_proj" in name:
            # Rotary positions pair the two halves of a head here, and neighbours in GGUF.
            weight = (
                weight.reshape(-1, 2, config.head_dim // 2, sizes.width).swapaxes(1, 2).reshape(weight.shape)
            )
        tensors[names.get_name(name, try_suffixes=(".weight",)) or name] = weight
    return write_gguf(
        path,
        sizes.metadata() | {"llama.rope.freq_base": float(config.rope_parameters["rope_theta"])},
        tensors,
    )
