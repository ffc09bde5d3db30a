"""What the sections of one benchmark run share."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from bench.errors import BenchmarkError
from bench.models import pretrained, published
from bench.programs import compile_model
from bench.workload import Workload


@dataclass
class Session:
    workloads_folder: Path
    output_folder: Path
    scratch: Path
    chosen_workloads: Sequence[str]
    chosen_architectures: Sequence[str]
    chosen_files: Sequence[str]
    chosen_formats: Sequence[str]
    threads: Sequence[int]
    rounds: int
    failures: list[str] = field(default_factory=list)

    def names(self, default: Sequence[str]) -> Sequence[str]:
        return self.chosen_workloads or default

    def files(self, known: Iterable[str]) -> list[str]:
        return [name for name in known if name in self.chosen_files or not self.chosen_files]

    def workload(self, name: str) -> Workload:
        folder = self.workloads_folder / name
        if not folder.exists():
            # PyTorch takes seconds to import, and most runs don't need it.
            from bench.models.export import export

            print(f"  making {folder}", file=sys.stderr)
            export(name, folder)
        return Workload.read(folder)

    def published(self, name: str) -> Path:
        """The folder of a published file."""
        return self._made("published", name, published.write)

    def pretrained(self, name: str) -> Path:
        """The folder of a pretrained model and its samples."""
        return self._made("pretrained", name, pretrained.write)

    def _made(self, kind: str, name: str, write: Callable[[str, Path], None]) -> Path:
        folder = self.workloads_folder / kind / name
        if not folder.exists():
            print(f"  making {folder}", file=sys.stderr)
            write(name, folder)
        return folder

    def compile(self, model: Path, *options: str, name: str = "model") -> Path:
        """The executable replaces the last one of this name, which keeps the scratch folder small."""
        executable = self.scratch / f"{name}.kiln"
        compile_model(model, executable, *options)
        return executable

    def measuring(self, subject: str) -> AbstractContextManager[None]:
        print(f"  {subject}", file=sys.stderr)
        return self.recording_failure(subject)

    @contextmanager
    def recording_failure(self, subject: str) -> Iterator[None]:
        """Lets the next measurement go on when this one fails."""
        try:
            yield
        except BenchmarkError as error:
            print(f"  FAILED: {error}", file=sys.stderr)
            self.failures.append(f"{subject}: {error}")
