"""A model's tokenizer travels in its file, so that the file alone can turn text into text."""

import json
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import transformers

from kiln._errors import LoadError
from kiln.transformers._model import LanguageModel

# The names of GGUF.
JSON, CHAT_TEMPLATE = "tokenizer.huggingface.json", "tokenizer.chat_template"
SPECIAL_TOKENS = "tokenizer.huggingface.special_tokens"


def description_of_tokenizer(model: Any) -> dict[str, str]:
    """Nothing, unless the model came with a tokenizer."""
    name = model.name_or_path
    if not (
        name
        and transformers.utils.cached_file(
            name, "tokenizer_config.json", _raise_exceptions_for_missing_entries=False
        )
    ):
        return {}
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    described = {
        JSON: tokenizer.backend_tokenizer.to_str(),
        SPECIAL_TOKENS: json.dumps(tokenizer.special_tokens_map),
    }
    return described | ({CHAT_TEMPLATE: tokenizer.get_chat_template()} if tokenizer.chat_template else {})


def _from_gguf(metadata: Mapping[str, str]) -> Any:
    """transformers reads such a tokenizer only from a file."""
    import gguf

    texts = ("tokenizer.ggml.model", "tokenizer.ggml.pre", CHAT_TEMPLATE)
    with tempfile.TemporaryDirectory(prefix="kiln-") as folder:
        writer = gguf.GGUFWriter(Path(folder, "tokenizer.gguf"), metadata["general.architecture"])
        for key, text in metadata.items():
            if key in texts or key.startswith("tokenizer.ggml."):
                value = text if key in texts else json.loads(text)
                value = bool(value) if key.startswith("tokenizer.ggml.add_") else value
                writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.close()
        return transformers.PreTrainedTokenizerFast.from_pretrained(folder, gguf_file="tokenizer.gguf")


def tokenizer_of(model: LanguageModel) -> Any:
    """The tokenizer that is kept in the model's file, with its chat template."""
    metadata = model.metadata
    if JSON in metadata:
        from tokenizers import Tokenizer

        special = json.loads(metadata.get(SPECIAL_TOKENS, "{}"))
        return transformers.PreTrainedTokenizerFast(
            tokenizer_object=Tokenizer.from_str(metadata[JSON]),
            chat_template=metadata.get(CHAT_TEMPLATE),
            **special,
        )
    if "tokenizer.ggml.tokens" in metadata:
        return _from_gguf(metadata)
    raise LoadError("the model's file holds no tokenizer")
