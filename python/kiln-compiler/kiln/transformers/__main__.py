"""Continues a prompt, or answers it if the model is made for chat."""

import argparse
import os
import signal
import sys
import time
from pathlib import Path
from typing import Any

import huggingface_hub
import transformers

import kiln.transformers


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="kiln-generate", description=__doc__)
    add = parser.add_argument
    add("model", help="a name on Hugging Face, a folder, a .gguf, .onnx or .kiln file, or NAME/FILE.gguf")
    add("prompt", help="the text, or - to read it from standard input")
    add("--tokens", type=int, default=256, metavar="N", help="the most to generate (default: 256)")
    add("--temperature", type=float, default=0, metavar="T", help="0, the default, takes the likeliest token")
    add("--top-k", type=int, metavar="K", help="draw among so many of the likeliest")
    add("--top-p", type=float, metavar="P", help="draw among the likeliest that have this probability")
    add("--seed", type=int, metavar="N")
    add("--raw", action="store_true", help="leave out the chat template")
    add("--tokenizer", metavar="NAME", help="a name or a folder, if the model has none of its own")
    add("--context", type=int, metavar="N", help="the most tokens, with the prompt's")
    add("--quantize", metavar="FORMAT", help="for weights that are floats, such as q8_0")
    add("--save", type=Path, metavar="FILE", help="keep the .kiln file, which starts at once the next time")
    add("--version", action="version", version=f"kiln-generate {kiln.__version__}")
    options = parser.parse_args()
    for name in "tokens", "context":
        if (count := getattr(options, name)) is not None and count < 1:
            parser.error(f"--{name} must be 1 or more")
    if not options.temperature >= 0:
        parser.error("--temperature must be 0 or more")
    if options.top_p is not None and not 0 < options.top_p <= 1:
        parser.error("--top-p must be above 0 and at most 1")
    if options.temperature == 0 and (options.top_k, options.top_p, options.seed) != (None, None, None):
        parser.error("--top-k, --top-p and --seed need a --temperature above 0")
    if options.model.endswith(".kiln") and (options.context or options.quantize):
        parser.error("a .kiln file has its --context and --quantize already")
    return options


def model_for(options: argparse.Namespace) -> kiln.transformers.LanguageModel:
    name = options.model
    if name.endswith(".kiln"):
        return kiln.transformers.load(name)
    if name.endswith(".gguf") and not Path(name).parent.exists() and name.count("/") >= 2:
        owner, repository, file = name.split("/", 2)
        name = huggingface_hub.hf_hub_download(f"{owner}/{repository}", file)
    settings: dict[str, Any] = {"quantize": options.quantize} if options.quantize else {}
    if not options.save:
        settings["target"] = "host"
    return kiln.transformers.compile(
        name, dims={"context": options.context} if options.context else None, **settings
    )


def generate(options: argparse.Namespace) -> None:
    model = model_for(options)
    if options.save:
        model.save(options.save)
    tokenizer = (
        transformers.AutoTokenizer.from_pretrained(options.tokenizer, trust_remote_code=False)
        if options.tokenizer
        else kiln.transformers.tokenizer_of(model)
    )
    prompt = sys.stdin.read() if options.prompt == "-" else options.prompt
    if tokenizer.chat_template and not options.raw:
        inputs = tokenizer.apply_chat_template(
            [{"role": "user", "content": prompt}], add_generation_prompt=True, return_tensors="pt"
        )
    else:
        inputs = tokenizer(prompt, return_tensors="pt")
    tokens = inputs["input_ids"]
    before = 1 if model.config.is_encoder_decoder else tokens.shape[1]
    room = int(model.metadata["generation.context"]) + 1 - before

    sampling = (
        {"temperature": options.temperature, "top_k": options.top_k or 0, "top_p": options.top_p or 1.0}
        if options.temperature > 0
        else {}
    )
    if options.seed is not None:
        transformers.set_seed(options.seed)
    began = time.perf_counter()
    result = model.generate(
        tokens,
        attention_mask=inputs["attention_mask"],
        max_new_tokens=min(options.tokens, max(room, 1)),
        do_sample=bool(sampling),
        num_beams=1,
        eos_token_id=model.generation_config.eos_token_id or tokenizer.eos_token_id,
        streamer=transformers.TextStreamer(tokenizer, skip_prompt=True, skip_special_tokens=True),
        **sampling,
    )
    written, seconds = result.shape[1] - before, time.perf_counter() - began
    read = "1 token" if tokens.shape[1] == 1 else f"{tokens.shape[1]} tokens"
    print(f"{read} read and {written} written in {seconds:.2f} s", file=sys.stderr)


def main() -> int:
    options = parse_options()
    transformers.logging.set_verbosity_error()
    try:
        generate(options)
    except BrokenPipeError:
        os._exit(128 + signal.SIGPIPE)  # Python would try to flush the pipe again.
    except (kiln.Error, OSError, ValueError) as error:
        print(f"kiln-generate: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
