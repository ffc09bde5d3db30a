"""Writes the files that later versions are tested against: `make keep-release`."""

import shutil
import subprocess
from pathlib import Path

import kiln
from tests.compatibility.programs import PROGRAMS, Program, batch_of, halve, squared_error, waves
from tests.compatibility.surface import surface

ROOT = Path(__file__).resolve().parents[2]
KILN = ROOT / "build/bin/kiln"


def main():
    folder = Path(__file__).parent / "releases" / kiln.__version__
    folder.mkdir(parents=True)
    kiln.register_custom_op("halve", halve)
    for name, program in PROGRAMS.items():
        captured = kiln.capture(program.functions, program.examples)
        captured.save(folder / f"{name}.kir")
        kiln.compile(captured, target=program.kept_for, **program.options).save(folder / f"{name}.kiln")

    (folder / "control.txt").write_bytes(
        subprocess.check_output([KILN, "opt", folder / "control.kir", "--passes=none"])
    )
    options = [
        "--precision=i16",
        "--slice-memory=256KiB",
        "--dim=batch=1:4096",
        f"--target={Program.kept_for}",
    ]
    saving = ["--output", folder / "sliced.kiln", "--save-config", folder / "sliced.json"]
    subprocess.run([KILN, "compile", folder / "sliced.kir", *options, *saving], check=True)

    optimizer = kiln.optim.SGD(lr=0.1, momentum=0.5)
    step = kiln.compile_training(squared_error, None, optimizer, batch_of(4), target=Program.kept_for)
    step.save(folder / "training.kiln")
    step(waves(3, 4))
    step.variables.save(folder / "training.safetensors")

    (folder / "kiln").mkdir()
    shutil.copy(ROOT / "runtime/include/kiln/runtime.h", folder / "kiln")
    for schema in ROOT.glob("schema/*.fbs"):
        shutil.copy(schema, folder)
    lines = (" ".join([name, *words]) + "\n" for name, words in surface(KILN.parent).items())
    (folder / "surface.txt").write_text("".join(lines))


if __name__ == "__main__":
    main()
