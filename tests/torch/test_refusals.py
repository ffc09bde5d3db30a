import json
import random
import subprocess
import zipfile

import pytest

torch = pytest.importorskip("torch", reason="these tests export their models with PyTorch")
nn = torch.nn


def rewrite(path, member, change):
    """Passes a member's bytes through `change`, which may return None to drop it."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            changed = change(content) if name.endswith(member) else content
            if changed is not None:
                archive.writestr(name, changed)


def test_every_unsupported_operator_is_listed_with_a_module_path(export):
    class Odd(nn.Module):
        def forward(self, x):
            with torch.no_grad():
                return x.lgamma().lgamma().digamma()

    error = export(nn.Sequential(nn.ReLU(), nn.Sequential(Odd())), {"input": torch.ones(2)}).error()
    assert "aten.digamma.default (1 node, '1.0/digamma')" in error
    assert "aten.lgamma.default (2 nodes, such as '1.0/lgamma')" in error


def in_autocast(input):
    with torch.autocast("cpu"):
        return input @ input


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (nn.Dropout(), "aten.dropout.default is not supported in training mode"),
        (nn.BatchNorm1d(2), "aten.batch_norm.default is not supported in training mode"),
        (in_autocast, "wrap_with_autocast"),
        (lambda input: input.clone().view(torch.int16).add_(1), "a view with elements of another size"),
        (lambda input: torch.add(input, 1, out=torch.empty(2, 2)), "is not supported with the argument out"),
        (
            lambda input: torch.ops.aten.adaptive_max_pool2d(input[None], [1, 1])[1],
            "result 1 of aten.adaptive_max_pool2d",
        ),
        (lambda input: torch.fft.fft(input).tanh().real, "aten.tanh.default of complex tensors"),
        (lambda input: torch.fft.fft(input), "output 0 is complex; return its torch.view_as_real"),
        (lambda input: torch.fft.fft(input).conj().add_(1).real, "conjugate view"),
    ],
)
def test_a_mode_that_is_not_implemented_is_refused_by_name(export, model, message):
    assert message in export(model, {"input": torch.ones(2, 2)}).error()


@pytest.mark.parametrize("index", [-1, 3])
def test_an_embedding_index_out_of_range_fails_the_run(export, index):
    exported = export(nn.Embedding(3, 2), {"input": torch.tensor([0, 1])})
    assert f"index {index} is out of range" in exported.error({"input": torch.tensor([0, index])})


@pytest.mark.parametrize(
    ("member", "change", "message"),
    [
        ("model.json", lambda text: text.replace(b'"major": 8', b'"major": 9'), "export schema version 9."),
        ("model.json", lambda text: text[:-1], "JSON is malformed"),
        ("archive_version", lambda _: b"1", "archive version 1 is unknown"),
        ("weights_config.json", lambda _: None, "the weights are pickled"),
        (
            "weights_config.json",
            lambda text: text.replace(b'pickle": false', b'pickle": true'),
            "'weight' is pickled",
        ),
        ("weight_0", lambda data: data[:-4], "the archive lacks the elements of 'weight'"),
        (
            "weights_config.json",
            lambda text: text.replace(b'"as_int": 2', b'"as_int": -2'),
            "a negative size",
        ),
        *(
            (
                "model.json",
                lambda text, size=size: text.replace(b'"as_int": 2', b'"as_int": ' + size),
                "a 64-bit integer",
            )
            for size in (b"2.5", b"1e30", b"9223372036854775808")
        ),
        ("weight_0", lambda _: None, "no uncompressed member data/weights/weight_0"),
    ],
)
def test_a_faulty_archive_is_refused(export, member, change, message):
    exported = export(nn.Linear(2, 2), {"input": torch.ones(2)})
    rewrite(exported.path, member, change)
    assert message in exported.error()


def test_other_files_are_told_apart(export):
    exported = export(nn.Linear(2, 2), {"input": torch.ones(2)})
    exported.path.write_bytes(exported.path.read_bytes()[:-100])
    assert "cut short" in exported.error()
    torch.save(exported.model.state_dict(), exported.path)
    assert "this is a pickle from torch.save" in exported.error()


def test_a_graph_with_a_changed_field_never_crashes(export, build):
    def model(x):
        y = nn.functional.layer_norm(x, [4]).permute(1, 0, 2)
        y[1].mul_(x.shape[0] ** 0.5)
        return torch.cat(y.split(2, -1), 1).sum(0)

    def slots(tree):
        for key, child in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield tree, key
            if isinstance(child, dict | list):
                yield from slots(child)

    def damage(text):
        program = json.loads(text)
        everywhere = list(slots(program))
        (tree, key), (other, other_key) = generator.sample(everywhere, 2)
        tree[key] = json.loads(json.dumps(generator.choice([-1, 0, 7, 2**62, "x", [], other[other_key]])))
        return json.dumps(program)

    generator = random.Random(0)
    exported = export(model, {"x": torch.ones(2, 3, 4)}, {"x": {0: torch.export.Dim.AUTO}})
    whole = exported.path.read_bytes()
    statuses = set()
    for _ in range(200):
        exported.path.write_bytes(whole)
        rewrite(exported.path, "model.json", damage)
        statuses.add(
            subprocess.run(
                [build / "bin/kiln", "opt", exported.path], check=False, capture_output=True
            ).returncode
        )
    assert statuses == {0, 1}
