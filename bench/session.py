"""What the sections of one benchmark run share."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from bench.errors import BenchmarkError
from bench.models import published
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
        folder = self.workloads_folder / "published" / name
        if not folder.exists():
            print(f"  making {folder}", file=sys.stderr)
            published.write(name, folder)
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
