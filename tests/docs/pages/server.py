from pathlib import Path

from bench.models.llama import Llama, write_gguf

llama = Llama(layers=1, width=32, hidden=32, heads=2, key_heads=1, vocabulary=10)
write_gguf(Path("model.gguf"), llama.metadata(), llama.tensors())

# The page's blocks.
