"""Every workload as a PyTorch model with random weights, and its inputs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
import torchvision
import transformers as hf
from torch import Tensor, nn

from bench.models.unet import UNet
from bench.models.weights import images, randomized


@dataclass(frozen=True)
class Example:
    model: nn.Module
    inputs: dict[str, Tensor]
    output: str


class OneOutput(nn.Module):
    """Makes a model from transformers return a single tensor."""

    def __init__(self, model: nn.Module, output: str) -> None:
        super().__init__()
        self.model, self.output = model, output

    def forward(self, **inputs: Tensor) -> Tensor:
        return self.model(**inputs)[self.output]


def with_output(output: str, model: nn.Module, **inputs: Tensor) -> Example:
    return Example(OneOutput(model, output).eval(), inputs, output)


def mlp() -> Example:
    layers = [nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10)]
    model = randomized(nn.Sequential(*layers, nn.Softmax(dim=-1)))
    return Example(model, {"input": torch.randn(1, 784)}, "probabilities")


def from_torchvision(name: str) -> Example:
    return Example(randomized(torchvision.models.get_model(name)), {"x": images(1)}, "logits")


def resnet50() -> Example:
    model = randomized(hf.ResNetForImageClassification(hf.ResNetConfig(num_labels=1000)))
    return with_output("logits", model, pixel_values=images(1))


def bert(batch: int, length: int, *, layers: int, width: int, heads: int, hidden: int) -> Example:
    config = hf.BertConfig(
        num_hidden_layers=layers, hidden_size=width, num_attention_heads=heads, intermediate_size=hidden
    )
    model = randomized(hf.BertModel(config))
    model.pooler = None
    used = torch.linspace(0.75 * length, 0.25 * length, batch).long().unsqueeze(1)
    mask = (torch.arange(length) < used).long()
    ids = torch.randint(1000, config.vocab_size, (batch, length)) * mask
    return with_output("last_hidden_state", model, input_ids=ids, attention_mask=mask)


minilm = partial(bert, layers=6, width=384, heads=12, hidden=1536)


def vit_base() -> Example:
    model = randomized(hf.ViTForImageClassification(hf.ViTConfig(num_labels=1000)))
    return with_output("logits", model, pixel_values=images(1))


def distilgpt2() -> Example:
    config = hf.GPT2Config(n_layer=6, use_cache=False)
    model = randomized(hf.GPT2LMHeadModel(config))
    return with_output("logits", model, input_ids=torch.randint(config.vocab_size, (1, 64)))


def whisper_tiny_encoder() -> Example:
    model = randomized(hf.WhisperModel(hf.WhisperConfig()))  # The defaults are the tiny model.
    return with_output("last_hidden_state", model.encoder, input_features=torch.randn(1, 80, 3000))


def odd_unet() -> Example:
    return Example(randomized(UNet([19, 37, 75, 149], classes=5)), {"x": images(1, 104, 152)}, "logits")


CATALOGUE: dict[str, Callable[[], Example]] = {
    "mlp": mlp,
    "resnet18": partial(from_torchvision, "resnet18"),
    "resnet50": resnet50,
    "mobilenet_v2": partial(from_torchvision, "mobilenet_v2"),
    "minilm": partial(minilm, 1, 128),
    "minilm_b8": partial(minilm, 8, 64),
    "vit_base": vit_base,
    "distilgpt2": distilgpt2,
    "whisper_tiny_encoder": whisper_tiny_encoder,
    "efficientnet_b0": partial(from_torchvision, "efficientnet_b0"),
    "densenet121": partial(from_torchvision, "densenet121"),
    "convnext_tiny": partial(from_torchvision, "convnext_tiny"),
    "resnext50_32x4d": partial(from_torchvision, "resnext50_32x4d"),
    "squeezenet1_1": partial(from_torchvision, "squeezenet1_1"),
    "odd_unet": odd_unet,
    "odd_transformer": partial(bert, 3, 77, layers=4, width=301, heads=7, hidden=1111),
}


def example_of(name: str) -> Example:
    """With the same weights and inputs every time."""
    torch.manual_seed(0)
    return CATALOGUE[name]()
