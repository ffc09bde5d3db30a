"""torch.compile hands the back end other operators than export does."""

import copy

import pytest

import kiln

torch = pytest.importorskip("torch", reason="these tests need PyTorch")
nn, F = torch.nn, torch.nn.functional


@pytest.fixture(autouse=True)
def compilations(monkeypatch):
    """The programs that the back end has compiled."""
    programs = []

    def counting(program, **options):
        programs.append(program)
        return kiln.compile(program, **options)

    torch.manual_seed(0)
    torch.compiler.reset()
    monkeypatch.setattr("kiln._torch_backend.compile", counting)
    return programs


def compiled(model):
    return torch.compile(model, backend="kiln", fullgraph=True)


def assert_close(got, expected):
    torch.testing.assert_close(got, expected, rtol=1e-4, atol=1e-5, equal_nan=True)


def with_gradients(model, inputs, leaves):
    results = model(*inputs)
    loss = sum((each * torch.arange(each.numel()).cos().view(each.shape)).sum() for each in results)
    return results, torch.autograd.grad(loss, leaves)


def test_attention_and_its_gradients():
    def model(query, key, value, visible, bias):
        attend = F.scaled_dot_product_attention
        return (
            attend(query, key, value, is_causal=True, enable_gqa=True),
            attend(query, key, value, visible, scale=0.3, enable_gqa=True),
            attend(query[:, :2], key, value, bias),
        )

    leaves = [
        torch.randn(2, heads, length, 8, requires_grad=True) for heads, length in [(4, 3), (2, 5), (2, 5)]
    ]
    visible = torch.rand(2, 1, 3, 5) > 0.4
    visible[0, 0, 1] = False
    inputs = *leaves, visible, torch.randn(3, 5)
    assert_close(with_gradients(compiled(model), inputs, leaves), with_gradients(model, inputs, leaves))


def test_the_fused_operators_of_transformer_layers(compilations):
    post = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    pre = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True, norm_first=True).eval()
    heads = nn.MultiheadAttention(8, 2, batch_first=True).eval()

    def model(x, padding, future):
        return (
            post(x),
            post(x, src_key_padding_mask=padding),
            pre(x, future, padding),
            heads(x, x, x, padding),
            heads(x, x, x, attn_mask=future, average_attn_weights=False),
            heads(x, x, x, need_weights=False)[0],
        )

    padding = torch.arange(4) >= torch.tensor([[4], [2], [0]])
    inputs = torch.randn(3, 4, 8), padding, torch.ones(4, 4, dtype=torch.bool).triu(1)
    with torch.no_grad():
        assert_close(compiled(model)(*inputs), model(*inputs))
    assert "_transformer_encoder_layer_fwd" in str(compilations[0].graph)


def test_the_gradients_of_a_convolutional_network():
    eager = nn.Sequential(
        *(nn.Conv2d(2, 4, 3, padding=1, groups=2, bias=False), nn.BatchNorm2d(4), nn.GELU()),
        *(nn.MaxPool2d(3, 2, 1), nn.ConvTranspose2d(4, 3, 3, 2), nn.AvgPool2d(2), nn.AdaptiveAvgPool2d(3)),
    )
    own, x = copy.deepcopy(eager), torch.randn(2, 2, 7, 7)
    assert_close(
        with_gradients(compiled(own), [x], list(own.parameters())),
        with_gradients(eager, [x], list(eager.parameters())),
    )
    assert_close(own.state_dict(), eager.state_dict())


def test_a_float_that_changes_needs_no_compilation_for_each_value(compilations):
    def model(x, temperature):
        return (x / temperature).softmax(-1) * (1 - temperature)

    fast, x = compiled(model), torch.randn(3)
    for temperature in 0.5, 0.8, 0.9, 1.7, -0.3:
        assert_close(fast(x, temperature), model(x, temperature))
    assert len(compilations) == 2


def test_inputs_that_overlap():
    def model(a, b):
        a.mul_(2)
        return a + b

    def call(function, start):
        x = torch.arange(24.0).view(6, 4)
        return function(x[start : start + 3, 1:], x[start + 1 : start + 4, :3]), x

    fast = compiled(model)
    assert_close(call(fast, 1), call(model, 1))


def test_results_of_a_late_size():
    def model(x):
        kept = x[x > 0]
        return kept, x.nonzero().T, x.masked_select(x < 0)[:, None] * x[0], x[x[:, 0] > 0].T, x.unique()

    fast = compiled(model)
    for x in torch.randn(4, 3).round(), torch.zeros(4, 3), torch.ones(4, 3):
        assert_close(fast(x), model(x))
