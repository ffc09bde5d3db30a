"""A file that someone writes into while it is in use gives its old answer or an error, never another."""

import os
import shutil

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kiln

WIDTH = 768  # Smaller weights are copied when they are loaded.
X = np.ones((1, WIDTH), "float32")


def weights(level, width=WIDTH):
    return (level + np.random.default_rng(0).integers(2, size=(WIDTH, width))).astype("float32")


def save(path, level, width=WIDTH, **options):
    kiln.compile(lambda x: x @ weights(level, width), (X,), target="host", **options).save(path)
    return path


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    return save(folder / "old.kiln", 1), save(folder / "new.kiln", 2)


@pytest.fixture
def path(files, tmp_path):
    return shutil.copy(files[0], tmp_path / "loaded.kiln")


def copy_with_the_old_times(source, path):
    times = path.stat()
    shutil.copyfile(source, path)
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))


def change_one_byte(_, path):
    with path.open("r+b") as file:
        file.seek(-(1 << 20), os.SEEK_END)
        file.write(b"\x7f")


@pytest.mark.parametrize(
    "write", [shutil.copyfile, copy_with_the_old_times, change_one_byte, lambda _, path: os.truncate(path, 0)]
)
def test_changed_weights_are_refused(files, path, tmp_path, write):
    model = kiln.load(path)
    write(files[1], path)
    for use in (lambda: model(X)), (lambda: model.new_context()(X)), (lambda: model.save(tmp_path / "m")):
        with pytest.raises(kiln.Error, match=r"loaded\.kiln: the file has been written into"):
            use()
    assert not (tmp_path / "m").exists()


def rename_another_over(files, path):
    shutil.copy(files[1], path.with_suffix(".new")).replace(path)


@pytest.mark.parametrize(
    "disturb",
    [
        rename_another_over,
        lambda files, path: shutil.copyfile(files[0], path),
        lambda _, path: os.utime(path),
        lambda _, path: path.chmod(0o400),
        lambda _, path: path.unlink(),
    ],
)
def test_weights_that_stay_the_same_go_on_working(files, path, disturb):
    model = kiln.load(path)
    disturb(files, path)
    for _ in range(2):
        assert_array_equal(model(X), X @ weights(1))


@pytest.mark.parametrize("options", [{"width": 8}, {"compress": True}], ids=str)
def test_weights_that_were_copied_outlive_their_file(tmp_path, options):
    model = kiln.load(save(tmp_path / "m.kiln", 1, **options))
    os.truncate(tmp_path / "m.kiln", 0)
    assert_array_equal(model(X), X @ weights(1, options.get("width", WIDTH)))


def test_streamed_weights_are_refused(tmp_path):
    old, new = (save(tmp_path / f"{level}.kiln", level, offload_weights="on") for level in (1, 2))
    model = kiln.load(old)
    shutil.copyfile(new, old)
    with pytest.raises(kiln.Error, match=r"1\.kiln"):
        model(X)


def test_a_file_that_is_emptied_in_the_middle_of_a_run_raises_no_sigbus(tmp_path):
    path, total = tmp_path / "m.kiln", kiln.Variable("total", X)
    kiln.register_custom_op("empty_the_file", lambda x: os.truncate(path, 0) or x)

    def add(x):
        total.write(total.read() + kiln.custom_op("empty_the_file", x, results=[x])[0] @ weights(1))

    kiln.compile(add, (X,), target="host").save(path)
    model = kiln.load(path)
    with pytest.raises(kiln.Error, match="the file has been written into"):
        model(X)
    assert_array_equal(model.variables["total"], X)


def test_a_program_outlives_the_file_that_it_was_captured_from(tmp_path):
    for level in 1, 2:
        kiln.capture(lambda x, level=level: x @ weights(level), (X,)).save(tmp_path / f"{level}.kir")
    program = kiln.capture(tmp_path / "1.kir")
    shutil.copyfile(tmp_path / "2.kir", tmp_path / "1.kir")
    assert_array_equal(kiln.compile(program, target="host")(X), X @ weights(1))
