import contextlib
import io
import json
import sys
from pathlib import Path

printed = io.StringIO()
capturing = contextlib.ExitStack()
capturing.enter_context(contextlib.redirect_stdout(printed))

# The page's blocks.

capturing.close()
difference, *shown = printed.getvalue().splitlines()
assert float(difference) < 1e-4
page = (Path(languages.__file__).parents[2] / "docs/tutorial.md").read_text()
assert len(shown) == 2
for line in shown:
    assert f"```text\n{line}\n```" in page, line

(served,) = json.loads(Path("response.json").read_text())["outputs"]
np.testing.assert_allclose(np.reshape(served["data"], served["shape"]), expected[:1], atol=1e-4)
np.testing.assert_array_equal(tokens, actual)
np.testing.assert_array_equal(np.load("deployed/last_hidden_state.npy"), actual)
# The page says that its Python works with kiln-runtime alone.
assert "kiln._compiler" not in sys.modules
