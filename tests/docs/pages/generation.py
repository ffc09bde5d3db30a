import os
import sys
from pathlib import Path

import torch
import transformers

from bench.models.llama import Llama, write_gguf

# A folder of the model's name stands in for it, with its tokenizer and far fewer weights.
NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
sizes = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 2, "num_key_value_heads": 1}
config = transformers.AutoConfig.from_pretrained(NAME, num_hidden_layers=1, head_dim=32, **sizes)
transformers.AutoTokenizer.from_pretrained(NAME).save_pretrained(NAME)
torch.manual_seed(0)
transformers.AutoModelForCausalLM.from_config(config).save_pretrained(NAME)

llama = Llama(layers=1, width=32, hidden=32, heads=2, key_heads=1, vocabulary=10)
write_gguf(Path("model.gguf"), llama.metadata(), llama.tensors())

Path("kiln-generate").write_text(f'#!/bin/sh\nexec {sys.executable} -m kiln.transformers "$@"\n')
Path("kiln-generate").chmod(0o755)
os.environ["PATH"] += f":{Path.cwd()}"

# The page's blocks.

assert tokens.shape == (2, inputs["input_ids"].shape[1] + 20)
assert (len(text), logits.shape) == (13, (2, 10))
