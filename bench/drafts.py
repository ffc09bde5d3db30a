"""A file or folder that is made once appears only when it is complete, so an interrupted run starts again."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """Gives the path to write to, which is moved to `path` unless the block raises."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent) as temporary:
        draft = Path(temporary, path.name)
        yield draft
        draft.rename(path)
