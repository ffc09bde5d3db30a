"""Training beside PyTorch's own."""

import copy
import dataclasses
from pathlib import Path

import numpy as np
import onnx
import pytest

import kiln
from kiln import ops, optim

torch = pytest.importorskip("torch", reason="these tests compare with PyTorch")
nn, F = torch.nn, torch.nn.functional


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def mlp():
    return nn.Sequential(nn.Linear(20, 32), nn.ReLU(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 4))


def small_cnn():
    first = [nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    return nn.Sequential(*first, nn.Conv2d(8, 8, 3, 2), nn.BatchNorm2d(8), nn.Flatten(), nn.Linear(32, 4))


def labelled(count, *shape, classes=4):
    return [((torch.randn(shape),), torch.randint(classes, shape[:1])) for _ in range(count)]


def train_in_pytorch(module, loss, optimizer, data, accumulate=1):
    module = copy.deepcopy(module)
    theirs = getattr(torch.optim, type(optimizer).__name__)(
        module.parameters(), **dataclasses.asdict(optimizer)
    )
    losses = []
    for count, (inputs, target) in enumerate(data, start=1):
        value = loss(module(*inputs), target)
        (value / accumulate).backward()
        losses.append(value.item())
        if count % accumulate == 0:
            theirs.step()
            theirs.zero_grad()
    return module, losses


def check(module, optimizer, data, loss=None, tolerance=1e-4, **options):
    loss = loss or nn.CrossEntropyLoss()
    before = copy.deepcopy(module.state_dict())
    step = kiln.compile_training(module, loss, optimizer, *data[0], target="host", **options)
    trained, losses = train_in_pytorch(module, loss, optimizer, data, options.get("accumulate", 1))
    np.testing.assert_allclose([step(*inputs, target) for inputs, target in data], losses, rtol=tolerance)
    torch.testing.assert_close(step.state_dict(), dict(trained.state_dict()), rtol=tolerance, atol=tolerance)
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    return step, trained


@pytest.mark.parametrize(
    "optimizer",
    [
        optim.SGD(0.1),
        optim.SGD(0.05, momentum=0.9, weight_decay=0.01, nesterov=True),
        optim.Adam(0.01, weight_decay=0.01),
        optim.AdamW(0.01, betas=(0.8, 0.9), weight_decay=0.1),
        optim.Adamax(0.01, weight_decay=0.01),
    ],
    ids=str,
)
def test_twenty_steps_of_an_mlp(optimizer):
    check(mlp(), optimizer, labelled(20, 16, 20))


def test_twenty_steps_of_resnet18():
    """In f64: batch norm and ReLU soon turn the rounding of f32 into visibly different losses."""
    torchvision = pytest.importorskip("torchvision")
    data = [((x.double(),), y) for (x,), y in labelled(20, 4, 3, 48, 48)]
    check(
        torchvision.models.resnet18(num_classes=4).double(),
        optim.SGD(1e-3, momentum=0.9),
        data,
        tolerance=1e-6,
    )


def test_convolutions_that_take_the_fast_paths_in_f32():
    """Winograd's transform of a filter that changes, and a filter's gradient in runs."""
    layers = [nn.Conv2d(3, 40, 3, padding=1), nn.Tanh(), nn.Conv2d(40, 56, 3, padding=1), nn.Tanh()]
    module = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(56, 4))
    check(module, optim.SGD(1.0), labelled(5, 6, 3, 22, 21))


def test_twenty_steps_of_minilm():
    transformers = pytest.importorskip("transformers")
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        "sentence-transformers/all-MiniLM-L6-v2", num_labels=3
    ).eval()
    mask = (torch.arange(12) < torch.tensor([[12], [7], [3], [9]])).long()
    data = [((torch.randint(1000, 9000, (4, 12)) * mask, mask), torch.randint(3, (4,))) for _ in range(20)]
    check(model, optim.AdamW(2e-5), data, lambda output, y: F.cross_entropy(output.logits, y))


def test_batch_norm_and_the_entry_point_that_predicts():
    data = labelled(6, 8, 3, 10, 10)
    module = small_cnn()
    step, trained = check(module, optim.SGD(0.05), data, accumulate=2, predict=True)
    assert module.training
    np.testing.assert_allclose(
        step.entries["predict"](*data[0][0]), trained.eval()(*data[0][0]).detach(), atol=1e-4
    )


def test_statistics_shared_over_replicas_are_those_of_the_whole_batch():
    check(small_cnn(), optim.SGD(0.05), labelled(4, 8, 3, 10, 10), replicas=2, share_statistics=True)


def test_a_pipeline_with_running_statistics():
    check(
        small_cnn(),
        optim.SGD(0.05),
        labelled(8, 8, 3, 10, 10),
        stages=2,
        accumulate=4,
        recomputation_mode="auto",
    )


def test_frozen_parameters_and_statistics():
    module = small_cnn().eval()
    module[0].requires_grad_(False)
    step, _ = check(module, optim.AdamW(0.01), labelled(4, 8, 3, 10, 10))
    assert "0.weight" not in step.variables

    ((x, y),) = labelled(1, 8, 20)
    step = kiln.compile_training(
        mlp(), nn.CrossEntropyLoss(), optim.SGD(), x, y, frozen=["0.*", "*.bias"], target="host"
    )
    assert [name for name in step.variables if not name.startswith("optimizer")] == ["2.weight", "4.weight"]


def test_the_learning_rate_can_change():
    module, data = mlp(), labelled(2, 8, 20)
    step, trained = check(module, optim.SGD(0.1), data[:1])
    step.learning_rate = 0.5
    step(*data[1][0], data[1][1])
    expected, _ = train_in_pytorch(trained, nn.CrossEntropyLoss(), optim.SGD(0.5), data[1:])
    module.load_state_dict(step.state_dict())
    torch.testing.assert_close(module.state_dict(), expected.state_dict())


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.memory = nn.Embedding(9, 8, padding_idx=0), nn.GRU(8, 8, batch_first=True)
        self.decoder = nn.Linear(8, 9)
        self.decoder.weight = self.words.weight

    def forward(self, tokens):
        x = self.words(tokens)
        with torch.no_grad():
            scale = x.abs().mean()
        return self.decoder(self.memory(x * scale + x.detach().sin())[0]).transpose(1, 2)


def test_tied_weights_padding_and_what_stops_gradients():
    data = [((torch.randint(9, (3, 5)),), torch.randint(9, (3, 5))) for _ in range(4)]
    check(Tied(), optim.SGD(0.5), data)


@pytest.mark.parametrize(
    "loss",
    [
        nn.MSELoss(),
        nn.L1Loss(reduction="sum"),
        nn.SmoothL1Loss(beta=0.3),
        nn.HuberLoss(delta=0.4),
        nn.BCEWithLogitsLoss(torch.tensor([1.0, 2, 3, 4]), pos_weight=torch.tensor([2.0, 1, 1, 0.5])),
        lambda x, y: F.binary_cross_entropy(x.sigmoid(), y),
        lambda x, y: F.kl_div(x.log_softmax(1), y.round(), reduction="batchmean"),
        nn.CrossEntropyLoss(torch.tensor([1.0, 2, 3, 4]), label_smoothing=0.1),
        lambda x, y: F.cross_entropy(
            x, y.argmax(1), torch.tensor([1.0, 2, 3, 4]), ignore_index=1, label_smoothing=0.2
        ),
    ],
    ids=lambda loss: getattr(loss, "__name__", type(loss).__name__),
)
def test_losses(loss):
    check(mlp(), optim.SGD(0.02), [((torch.randn(8, 20),), torch.rand(8, 4)) for _ in range(3)], loss)


def test_dropout_draws_anew_and_its_gradient_has_the_same_mask():
    module = nn.Sequential(nn.Linear(1, 4096, bias=False), nn.Dropout(0.25))
    nn.init.ones_(module[0].weight)

    def moves(**options):
        step = kiln.compile_training(
            module,
            lambda y: y.sum(),
            optim.SGD(0.75),
            (torch.ones(options.get("replicas", 1), 1),),
            target="host",
            **options,
        )
        loss = step(torch.ones(options.get("replicas", 1), 1))
        return step, loss, 1 - step.variables["0.weight"]

    step, loss, first = moves()
    assert first.mean() == pytest.approx(0.75, abs=0.03)
    assert loss == pytest.approx(first.sum() / 0.75, rel=1e-5)
    step(torch.ones(1, 1))
    assert np.unique((1 - step.variables["0.weight"]).round()).tolist() == [0, 1, 2]
    assert (moves(seed=1)[2] != first).any()
    assert np.unique(moves(replicas=2)[2].round(2)).tolist() == [0, 0.5, 1]


def test_a_transformer_with_dropout_is_the_same_when_it_is_recomputed():
    module = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 32, 0.2, batch_first=True), 2)
    x, y = torch.randn(2, 6, 16), torch.randn(2, 6, 16)
    ways = [{}, {"recompute": "on"}, {"stages": 2, "recomputation_mode": "auto"}]
    steps = [
        kiln.compile_training(
            module, nn.MSELoss(), optim.SGD(0.5), (x,), y, accumulate=4, target="host", **way
        )
        for way in ways
    ]
    plain, *others = ([*step.stream([(x, y)] * 9)] for step in steps)
    assert len({float(loss) for loss in plain}) == 9
    np.testing.assert_allclose(others, [plain, plain], rtol=1e-4)


def test_a_module_in_bfloat16():
    module, data = mlp().bfloat16(), [((x.bfloat16(),), y) for (x,), y in labelled(1, 16, 20)] * 20
    step = kiln.compile_training(
        module, nn.CrossEntropyLoss(), optim.Adam(0.01), *data[0], stochastic_rounding=True, target="host"
    )
    _, losses = train_in_pytorch(module, nn.CrossEntropyLoss(), optim.Adam(0.01), data)
    np.testing.assert_allclose([float(step(*x, y)) for x, y in data], losses, atol=0.03)
    assert step.state_dict()["0.weight"].dtype == torch.bfloat16


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
@pytest.mark.parametrize(
    ("is_training", "read"), [(False, str), (True, str), (False, onnx.load), (True, Path.read_bytes)]
)
def test_an_onnx_file(tmp_path, is_training, read):
    module, data = small_cnn().train(is_training), labelled(4, 8, 3, 10, 10)
    mode = torch.onnx.TrainingMode.TRAINING if is_training else torch.onnx.TrainingMode.EVAL
    torch.onnx.export(
        copy.deepcopy(module),
        data[0][0],
        tmp_path / "m.onnx",
        dynamo=False,
        training=mode,
        do_constant_folding=False,
        input_names=["x"],
        dynamic_axes={"x": {0: "batch"}},
    )
    step = kiln.compile_training(
        read(tmp_path / "m.onnx"), nn.CrossEntropyLoss(), optim.SGD(0.05), targets=data[0][1], target="host"
    )
    trained, losses = train_in_pytorch(module, nn.CrossEntropyLoss(), optim.SGD(0.05), data)
    np.testing.assert_allclose([step(*x, y) for x, y in data], losses, rtol=1e-4)
    for name, weight in trained.named_parameters():
        np.testing.assert_allclose(step.state_dict()[name], weight.detach(), atol=1e-4, err_msg=name)


def test_the_gradient_of_an_imported_model():
    module, x = small_cnn().eval(), torch.randn(2, 3, 10, 10, requires_grad=True)
    program = kiln.capture(module, (x.detach(),))
    module(x).sum().backward()
    np.testing.assert_allclose(
        kiln.jit(kiln.grad(lambda x: ops.sum(program(x))))(x.detach()), x.grad, atol=1e-6
    )


def test_a_backward_that_export_would_lose_is_refused():
    class Reversed(torch.autograd.Function):
        forward = staticmethod(lambda _, x: x.clone())
        backward = staticmethod(lambda _, gradient: -gradient)

    with pytest.raises(kiln.CompileError, match="Reversed has a backward of its own"):
        kiln.compile_training(mlp(), lambda y: Reversed.apply(y).sum(), optim.SGD(), (torch.ones(1, 20),))


class Tracking(nn.Linear):
    def __init__(self):
        super().__init__(20, 4)
        self.register_buffer("average", torch.zeros(4))

    def forward(self, x):
        y = super().forward(x)
        self.average = 0.5 * self.average + y.mean(0).detach()
        return y - self.average


def test_a_buffer_that_is_assigned_to():
    check(nn.Sequential(Tracking()), optim.SGD(0.1), labelled(3, 8, 20))


def test_inference_mode_stops_gradients():
    class Taught(nn.Linear):
        def forward(self, x):
            with torch.inference_mode():
                teacher = super().forward(x.flip(0))
            return super().forward(x) - teacher.clone()

    check(Taught(20, 4), optim.SGD(0.1), labelled(3, 8, 20))


def test_a_free_batch():
    data = [labelled(1, size, 20)[0] for size in (4, 2, 16, 6)]
    check(mlp(), optim.SGD(0.1), data, dims={"batch": (1, 16)})
    check(mlp(), optim.SGD(0.1), data, dims={"batch": (2, 16)}, replicas=2)


def test_a_tied_weight_is_frozen_by_either_name():
    tokens = torch.ones(1, 2, dtype=torch.long)
    step = kiln.compile_training(
        Tied(), F.cross_entropy, optim.SGD(), tokens, tokens, frozen="decoder.weight", target="host"
    )
    assert not {"words.weight", "decoder.weight"} & {*step.variables}


def test_a_parameter_that_the_model_changes_is_refused():
    class Clamped(nn.Linear):
        def forward(self, x):
            with torch.no_grad():
                self.weight.clamp_(-0.1, 0.1)
            return super().forward(x).sum()

    with pytest.raises(kiln.CompileError, match="weight: a parameter that the model changes"):
        kiln.compile_training(Clamped(2, 2), None, optim.SGD(), torch.ones(2))


def test_a_negative_label_is_an_error():
    step, _ = check(mlp(), optim.SGD(), labelled(1, 2, 20))
    with pytest.raises(kiln.RunError, match="-1"):
        step(torch.ones(2, 20), torch.tensor([0, -1]))


def test_leaving_a_stream_of_a_data_loader_keeps_the_weights():
    ((x, y),) = labelled(1, 400, 20)
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(*x, y), batch_size=4)
    module = mlp()
    step = kiln.compile_training(
        module, F.cross_entropy, optim.SGD(0.1), x[0][:4], y[:4], stages=2, accumulate=4, target="host"
    )
    for count, _ in enumerate(step.stream(loader)):
        if count == 7:
            break
    taken = 4 * step.variables["optimizer.step"] + step.variables["optimizer.accumulated"]
    data = [((inputs,), target) for inputs, target in loader][:taken]
    trained, _ = train_in_pytorch(module, F.cross_entropy, optim.SGD(0.1), data, 4)
    assert 8 <= taken < 100
    torch.testing.assert_close(step.state_dict(), dict(trained.state_dict()))


def test_hooks_on_the_gradients_of_parameters_run():
    module, data, seen = (
        Tied(),
        [((torch.randint(9, (3, 5)),), torch.randint(9, (3, 5))) for _ in range(3)],
        [],
    )
    mask = torch.rand(9, 8) > 0.5
    module.words.weight.register_hook(lambda gradient: gradient * mask)
    module.words.weight.register_hook(lambda gradient: gradient.clamp(-0.01, 0.01))
    module.memory.weight_hh_l0.register_hook(lambda gradient: gradient / gradient.norm())
    module.decoder.bias.register_hook(lambda gradient: seen.append(gradient.norm()))
    step = kiln.compile_training(module, F.cross_entropy, optim.SGD(0.5), *data[0], target="host")
    assert not seen
    theirs = torch.optim.SGD(module.parameters(), 0.5)
    for inputs, target in data:
        step(*inputs, target)
        F.cross_entropy(module(*inputs), target).backward()
        theirs.step()
        theirs.zero_grad()
    torch.testing.assert_close(step.state_dict(), dict(module.state_dict()))


def hooked_sum(y):
    y.register_hook(lambda gradient: -gradient)
    return y.sum()


def sum_with_hooked_node(y):
    if y.grad_fn is not None:
        y.grad_fn.register_prehook(lambda gradients: (-gradients[0],))
    return y.sum()


@pytest.mark.parametrize(
    ("prepare", "loss", "message"),
    [
        (lambda m: m.bias.register_hook(lambda g: g if g.sum() > 0 else -g), torch.sum, "gradient of 'bias'"),
        (lambda m: m.bias.register_post_accumulate_grad_hook(print), torch.sum, "'bias' has a hook"),
        (lambda m: m.register_full_backward_pre_hook(print), torch.sum, "has a backward hook"),
        (lambda _: None, hooked_sum, "puts the hook hooked_sum"),
        (lambda _: None, sum_with_hooked_node, "grad_fn.register_prehook"),
    ],
)
def test_other_hooks_are_refused(prepare, loss, message):
    module = nn.Linear(2, 2)
    prepare(module)
    with pytest.raises(kiln.CompileError, match=message):
        kiln.compile_training(module, loss, optim.SGD(), torch.ones(2))


class Reversal(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        return x

    @staticmethod
    def backward(_, gradient):
        return -gradient


class Adversary(nn.Linear):
    def forward(self, x):
        return Reversal.apply(super().forward(x)).sum()


def test_a_lost_backward_stops_gradients_but_not_inference():
    module, x = Adversary(2, 2), torch.ones(2)
    exported = torch.export.export(module, (x,))
    with pytest.raises(kiln.CompileError, match="a backward of its own"):
        kiln.compile_training(exported, None, optim.SGD())
    for program in kiln.capture(module, x), kiln.capture(exported):
        np.testing.assert_allclose(kiln.compile(program, target="host")(x), module(x).item(), rtol=1e-5)
        with pytest.raises(kiln.CompileError, match="a backward of its own"):
            kiln.jit(kiln.grad(program))(x)


def test_a_function_is_noticed_when_its_apply_has_another_name():
    reverse = Reversal.apply
    with pytest.raises(kiln.CompileError, match="Reversal has a backward of its own"):
        kiln.compile_training(nn.Linear(2, 2), lambda y: reverse(y).sum(), optim.SGD(), torch.ones(2))


def test_an_exported_program_with_a_hook_is_refused():
    module = nn.Linear(2, 1)
    module.bias.register_hook(torch.neg)
    with pytest.raises(kiln.CompileError, match="'bias' has a hook"):
        kiln.compile_training(torch.export.export(module, (torch.ones(2),)), None, optim.SGD())


def test_an_archive_keeps_its_frozen_parameters(tmp_path):
    module, data = mlp(), labelled(2, 8, 20)
    module[2].requires_grad_(False)
    torch.export.save(torch.export.export(module, data[0][0]), tmp_path / "model.pt2")
    optimizer, loss = optim.AdamW(0.01, weight_decay=0.5), nn.CrossEntropyLoss()
    step = kiln.compile_training(tmp_path / "model.pt2", loss, optimizer, targets=data[0][1], target="host")
    for inputs, target in data:
        step(*inputs, target)
    for name, weight in train_in_pytorch(module, loss, optimizer, data)[0].named_parameters():
        np.testing.assert_allclose(step.variables[name], weight.detach(), atol=1e-5, err_msg=name)


def test_a_parameter_that_is_reached_through_a_list_is_trained():
    class Listed(nn.Linear):
        def __init__(self):
            super().__init__(20, 4)
            self.parts = [self.weight, self.bias]

        def forward(self, x):
            return F.linear(x, *self.parts)

    check(Listed(), optim.SGD(0.1), labelled(2, 8, 20))


def test_a_table_that_is_made_of_a_trained_weight_is_refused():
    class Cached(nn.Linear):
        scale = None

        def forward(self, x):
            if self.scale is None:
                self.scale = self.weight.detach().norm()
            return (super().forward(x) / self.scale).sum()

    with pytest.raises(kiln.CompileError, match="state in 'scale'"):
        kiln.compile_training(Cached(2, 2), None, optim.SGD(), torch.ones(2))


def test_a_query_that_sees_no_key_in_decomposed_attention():
    class Attending(nn.Linear):
        def forward(self, x, mask):
            h = super().forward(x)
            return F.scaled_dot_product_attention(h, h, h, mask).sum()

    module, x, mask = Attending(8, 8), torch.randn(1, 4, 8), torch.ones(4, 4, dtype=torch.bool).tril()
    mask[:, 0] = False
    program = torch.export.export(module, (x, mask)).run_decompositions()
    step = kiln.compile_training(program, None, optim.SGD(1.0), target="host")
    step(x, mask)
    module(x, mask).backward()
    np.testing.assert_allclose(
        step.variables["weight"], (module.weight - module.weight.grad).detach(), atol=1e-4
    )
