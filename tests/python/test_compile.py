"""Compile options, and the cache."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kiln

X = np.float32([[1, 2], [3, 4]])


def test_a_file_compiles_to_what_the_command_gives(root, build, tmp_path, output_of):
    model = root / "examples/spirals.onnx"
    executable = kiln.compile(model, dims={"batch": (1, 4)}, target=["host"], compress=True)
    (expected,) = onnxruntime.InferenceSession(model).run(None, {"points": X})
    assert_allclose(executable(points=X), expected, atol=1e-5)

    executable.save(tmp_path / "python.kiln")
    options = "--dim=batch=1:4", "--target=host", "--compress"
    output_of(build / "bin/kiln", "compile", model, "-o", tmp_path / "command.kiln", *options)
    assert (tmp_path / "python.kiln").read_bytes() == (tmp_path / "command.kiln").read_bytes()


def test_constants_leave_the_signature():
    executable = kiln.compile(lambda x, y: x - y, {"y": X, "x": X}, constants={"y": X.T}, target="host")
    assert list(executable.inputs) == ["x"]
    assert_array_equal(executable(X), X - X.T)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"compres": True}, "unknown option 'compres'; did you mean 'compress'"),
        ({"compress": "yes"}, "compress: expected true or false"),
        ({"target": "pdp-11"}, "pdp-11"),
        ({"dims": {"batch": (4, 1)}}, "4:1"),
        ({"dims": {"length": 4}}, "no input has the dimension 'length'"),
        ({"constants": {"y": X}}, "no input 'y'"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(kiln.CompileError, match=message):
        kiln.compile(lambda x: -x, X, **options)


def test_the_docstring_lists_the_commands_options():
    assert "compress: Compress with zstd" in kiln.compile.__doc__


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KILN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def entries(cache):
    """An entry that is written again gets another inode."""
    return {path.name: path.stat().st_ino for path in cache.glob("*.kiln")}


def compile_sum(last_weight, count=1000, **options):
    """Checks the result too."""
    weights = np.zeros(count, "float32")
    weights[-1] = last_weight
    executable = kiln.compile(lambda x: x + weights, weights, **{"target": "host", **options})
    assert_array_equal(executable(weights), 2 * weights)


def test_the_cache_is_keyed_by_weights_and_options(cache):
    compile_sum(1)
    first = entries(cache)
    compile_sum(1)
    assert entries(cache) == first
    compile_sum(2)
    compile_sum(1, compress=True)
    compile_sum(1, target="portable")
    assert len(entries(cache)) == 4


def test_another_build_of_the_compiler_has_other_entries(cache, root, build, tmp_path, output_of):
    model = root / "examples/spirals.onnx"
    kiln.compile(model, target="host")
    output_of(build / "bin/kiln", "compile", model, "--target=host", "-o", tmp_path / "out.kiln")
    assert len(entries(cache)) == 2


def test_a_damaged_entry_is_replaced(cache):
    compile_sum(1)
    (entry,) = cache.iterdir()
    intact = entry.read_bytes()
    entry.write_bytes(intact.replace(np.float32(1).tobytes(), np.float32(5).tobytes()))
    compile_sum(1)
    assert entry.read_bytes() == intact


def test_the_entry_that_was_used_longest_ago_goes_first(cache, monkeypatch):
    monkeypatch.setenv("KILN_CACHE_MIB", "1")
    compile_sum(1, count=100_000)
    (first,) = entries(cache)
    (cache / "mine.kiln").write_bytes(bytes(2 << 20))
    compile_sum(2, count=100_000)
    (second,) = entries(cache).keys() - {first, "mine.kiln"}
    os.utime(cache / second, (0, 1))
    os.utime(cache / first, (0, 0))
    compile_sum(1, count=100_000)
    compile_sum(3, count=100_000)
    compile_sum(4, count=300_000)  # larger than the whole cache
    assert entries(cache).keys() & {first, second, "mine.kiln"} == {first, "mine.kiln"}
    assert len(entries(cache)) == 3


def test_what_a_killed_compiler_left_in_the_cache_goes(cache):
    compile_sum(1)
    for name in [".kiln-1-0.tmp", ".kiln-2-0.tmp", "mine.tmp"]:
        (cache / name).touch()
    for name in [".kiln-1-0.tmp", "mine.tmp"]:
        os.utime(cache / name, (0, 0))
    compile_sum(2)
    assert {file.name for file in cache.glob("*.tmp")} == {".kiln-2-0.tmp", "mine.tmp"}


def test_the_cache_can_be_turned_off(cache, root, build, tmp_path, output_of, monkeypatch):
    compile_sum(1, cache=False)
    for option in "--no-cache", "--time-passes":
        output_of(
            build / "bin/kiln", "compile", root / "examples/spirals.onnx", "-o", tmp_path / "out.kiln", option
        )
    monkeypatch.setenv("KILN_CACHE", "off")
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
    compile_sum(1)
    assert not cache.exists()


def test_a_cache_that_cannot_be_written_is_passed_over(cache):
    cache.write_text("a file")
    compile_sum(1)
    assert cache.read_text() == "a file"


@pytest.fixture
def no_umask():
    earlier = os.umask(0)
    yield
    os.umask(earlier)


@pytest.mark.usefixtures("no_umask")
def test_the_cache_is_private_whatever_the_umask(cache, monkeypatch):
    monkeypatch.setenv("KILN_CACHE", str(cache / "nested"))
    compile_sum(1)
    assert [path.stat().st_mode & 0o777 for path in (cache, *cache.rglob("*"))] == [0o700, 0o700, 0o600]


def plant_other_code(cache):
    """Gives the entry of `compile_sum(1)`, which now holds a sound file that computes something else."""
    compile_sum(1)
    (entry,) = cache.iterdir()
    kiln.compile(lambda x: x - 5, np.zeros(1000, "float32"), target="host", cache=False).save(entry)
    with pytest.raises(AssertionError):
        compile_sum(1)
    return entry


def give_away(path):
    if os.geteuid() != 0:
        pytest.skip("only root can make another user's files")
    os.chown(path, 4242, -1)


EXPOSURES = {
    "group": lambda path: path.chmod(0o770),
    "others": lambda path: path.chmod(0o1707),
    "owner": give_away,
}


@pytest.mark.parametrize("exposure", EXPOSURES)
def test_a_folder_that_someone_else_can_write_is_passed_over(cache, exposure):
    plant_other_code(cache)
    EXPOSURES[exposure](cache)
    before = entries(cache)
    compile_sum(1)
    compile_sum(2)
    assert entries(cache) == before


@pytest.mark.parametrize("exposure", EXPOSURES)
def test_an_entry_that_someone_else_can_write_is_replaced(cache, exposure):
    entry = plant_other_code(cache)
    EXPOSURES[exposure](entry)
    compile_sum(1)
    assert (entry.stat().st_uid, entry.stat().st_mode & 0o777) == (os.geteuid(), 0o600)


def test_a_link_among_the_entries_is_neither_read_nor_written_through(cache, tmp_path):
    entry = plant_other_code(cache)
    elsewhere = entry.rename(tmp_path / "elsewhere")
    planted = elsewhere.read_bytes()
    entry.symlink_to(elsewhere)
    compile_sum(1)
    assert (entry.is_symlink(), elsewhere.read_bytes()) == (False, planted)


def test_processes_share_the_cache(cache, root, build, tmp_path):
    def compiled_bytes(number):
        output = tmp_path / f"{number}.kiln"
        subprocess.run(
            [build / "bin/kiln", "compile", root / "examples/spirals.onnx", "-o", output], check=True
        )
        return output.read_bytes()

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(compiled_bytes, range(8)))) == 1
    assert len(list(cache.iterdir())) == 1


def test_a_type_that_a_file_cannot_name_is_refused(tmp_path):
    (tmp_path / "model.txt").write_text("graph(%x: fp4_bf16[2,2]) {\n%y = dequantize %x\nreturn %y\n}\n")
    with pytest.raises(kiln.CompileError, match="the input or output 'x' has the type fp4_bf16"):
        kiln.compile(tmp_path / "model.txt", target="host")


@pytest.mark.parametrize("holder", ["the variable 'w'", "a tensor of the custom op 'test.blocks'"])
def test_such_a_type_is_refused_within_a_model_too(holder):
    blocks = np.zeros((2, 1), kiln.TensorSpec("fp4_bf16", ()).dtype)
    w = kiln.Variable("w", blocks)

    def model(x):
        if "variable" in holder:
            return x + kiln.ops.dequantize_blocks(w.read())
        return kiln.custom_op("test.blocks", x, blocks, results=[x], effects=[])[0]

    with pytest.raises(kiln.CompileError, match=f"{holder} has the type fp4_bf16"):
        kiln.compile(model, np.ones((2, 32), np.float32), target="host")
