"""Whatever saves a file keeps who may use the old one, and writes through links."""

import os
import stat
import struct

import numpy as np
import pytest

import kiln

OTHER_USER, OTHER_GROUP = 4242, 4343
ACCESS_LIST = "system.posix_acl_access"
is_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can make another user's files")


@pytest.fixture(scope="module")
def model():
    total = kiln.Variable("total", np.zeros(2, "float32"))
    return kiln.compile(lambda: total.write(total.read() + 1), target="host")


def access_to(path):
    status = path.stat()
    return status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)


def test_every_saver_keeps_the_mode_and_the_link(model, build, root, tmp_path, output_of, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KILN_CACHE", str(tmp_path / "cache"))
    spirals = root / "examples/spirals.onnx"
    np.save("points.npy", np.ones((1, 2), "float32"))

    def command(*arguments):
        return lambda path: output_of(build / "bin/kiln", *arguments, path)

    savers = {
        "checkpoint": model.variables.save,
        "python.kiln": model.save,
        "python.kir": kiln.capture(spirals).save,
        "compiled.kiln": command("compile", spirals, "--target=host", "-o"),
        "cached.kiln": command("compile", spirals, "--target=host", "-o"),
        "command.kir": command("opt", spirals, "-o"),
        "report.html": command("inspect", "cached.kiln", "--html"),
        "probabilities.npy": lambda _: command("run", "cached.kiln", "--inputs=.", "--outputs")("."),
    }
    (tmp_path / "store").mkdir()
    for name, save in savers.items():
        file, link = tmp_path / "store" / name, tmp_path / name
        file.touch(0o600)
        link.symlink_to(f"store/{name}")
        save(link)
        assert (link.is_symlink(), file.stat().st_size > 0, access_to(file)[2]) == (True, True, 0o600), name


@is_root
def test_the_owner_and_the_group_stay(model, tmp_path):
    (path := tmp_path / "state").touch(0o640)
    os.chown(path, OTHER_USER, OTHER_GROUP)
    model.variables.save(path)
    assert access_to(path) == (OTHER_USER, OTHER_GROUP, 0o640)


@is_root
def test_a_group_that_cannot_be_kept_leaves_its_rights_to_no_other(model, tmp_path, monkeypatch):
    (path := tmp_path / "state").touch()
    path.chmod(0o664)
    os.chown(path, OTHER_USER, OTHER_GROUP)
    os.chown(tmp_path, OTHER_USER, -1)
    monkeypatch.chdir(tmp_path)
    os.seteuid(OTHER_USER)
    try:
        model.variables.save("state")
    finally:
        os.seteuid(0)
    assert access_to(path) == (OTHER_USER, os.getegid(), 0o644)


def test_an_access_control_list_is_neither_lost_nor_gained(model, tmp_path):
    owner, user, group, mask, others, nobody = 1, 2, 4, 16, 32, 2**32 - 1
    rights = [
        (owner, 6, nobody),
        (user, 4, OTHER_USER),
        (group, 0, nobody),
        (mask, 4, nobody),
        (others, 0, nobody),
    ]
    access_list = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *right) for right in rights)
    listed, plain = tmp_path / "listed", tmp_path / "plain"
    for path in listed, plain:
        path.touch(0o640)
    try:
        os.setxattr(listed, ACCESS_LIST, access_list)
    except OSError:
        pytest.skip("the file system has no access control lists")
    model.variables.save(listed)
    assert os.getxattr(listed, ACCESS_LIST) == access_list
    os.setxattr(tmp_path, "system.posix_acl_default", access_list)
    model.variables.save(plain)
    assert ACCESS_LIST not in os.listxattr(plain)
