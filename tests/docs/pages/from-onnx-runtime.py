import json
from pathlib import Path

# The page's blocks.

np.testing.assert_allclose(probabilities, expected[0], atol=1e-5)
assert onnxruntime is not kiln.onnx
assert json.loads(Path("config.json").read_text())["max_batch_size"] == 64
