"""What each release wrote, and what was written against it, works with this version."""

from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import kiln
from tests.compatibility.programs import PROGRAMS, check_training, halve, training_losses, waves
from tests.compatibility.surface import surface

HERE = Path(__file__).parent
RELEASES = sorted((HERE / "releases").iterdir())
CHECKS = {name: program.check for name, program in PROGRAMS.items()} | {"training": check_training}


def kept(pattern):
    files = [file for release in RELEASES for file in sorted(release.glob(pattern))]
    assert files
    return pytest.mark.parametrize("file", files, ids=[f"{file.parent.name}/{file.name}" for file in files])


@pytest.fixture(autouse=True)
def custom_op():
    kiln.register_custom_op("halve", halve)


@kept("*.kiln")
def test_an_executable_runs(file):
    CHECKS[file.stem](kiln.load(file))


@kept("*.kir")
def test_a_capture_compiles(file):
    CHECKS[file.stem](kiln.compile(file, target="host", **PROGRAMS[file.stem].options))


@kept("control.txt")
def test_graphir_text_compiles(file):
    CHECKS[file.stem](kiln.compile(file, target="host"))


@kept("*.json")
def test_an_options_file_compiles(file, build, tmp_path, output_of):
    compiled = tmp_path / "compiled.kiln"
    output_of(build / "bin/kiln", "compile", file.with_suffix(".kir"), "--config", file, "-o", compiled)
    assert kiln.load(compiled).options.items() >= kiln.load(file.with_suffix(".kiln")).options.items()
    CHECKS[file.stem](kiln.load(compiled))


@kept("*.safetensors")
def test_training_resumes(file):
    step = kiln.load(file.with_suffix(".kiln"))
    step.variables.load(file)
    assert_allclose([step(waves(3, 4)) for _ in range(2)], training_losses(3)[1:], rtol=1e-5)


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_a_python_program_works(program):
    program.check(kiln.compile(program.functions, program.examples, target="host", **program.options))


@kept("*.fbs")
def test_a_schema_has_only_gained(file, root, tmp_path, output_of):
    assert output_of("flatc", "--cpp", "-o", tmp_path, "--conform", file, root / "schema" / file.name) == ""


@kept("surface.txt")
def test_no_name_or_argument_has_gone(file, build):
    today = surface(build / "bin")
    for name, *words in map(str.split, file.read_text().splitlines()):
        assert set(words) <= set(today[name]), name


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
@pytest.mark.parametrize("header", ["its own", "today's"])
def test_a_c_program_builds_and_runs(release, header, root, build, tmp_path, output_of):
    include = release if header == "its own" else root / "runtime/include"
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", f"-I{include}"]
    libraries = [f"-L{build}/lib", f"-Wl,-rpath,{build}/lib", "-lkiln_runtime", "-lm"]
    output_of("cc", *flags, HERE / "application.c", "-o", tmp_path / "application", *libraries)
    assert output_of(tmp_path / "application", release, tmp_path / "saved.safetensors") == "ok\n"
