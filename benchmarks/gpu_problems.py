"""Three models on random pictures, with two heads whose labels come from random linear teachers."""

import torch
from torch import nn

from paretosweep.problems.multi_fashion import lenet
from paretosweep.problems.overlay import Heads, classification, mlp


class Residual(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.main = nn.Sequential(*normed(inputs, outputs, 3, stride), nn.ReLU(), *normed(outputs, outputs, 3, 1))
        self.skip = nn.Identity() if stride == 1 else nn.Sequential(*normed(inputs, outputs, 1, stride))

    def forward(self, x):
        return (self.main(x) + self.skip(x)).relu()


def normed(inputs, outputs, size, stride):
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)


def resnet18():
    """As it is used on small pictures: its first layer does not shrink them."""
    layers = [*normed(3, 64, 3, 1), nn.ReLU()]
    for inputs, outputs, stride in ((64, 64, 1), (64, 128, 2), (128, 256, 2), (256, 512, 2)):
        layers += [Residual(inputs, outputs, stride), Residual(outputs, outputs, 1)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())


MODELS = {  # the trunk, its features, and the shape of a picture
    "MLP": (lambda: mlp(100, 16), 16, (1, 10, 10)),
    "LeNet": (lenet, 50, (1, 36, 36)),
    "ResNet-18": (resnet18, 512, (3, 32, 32)),
}


def problem(model, rows):
    trunk, features, shape = MODELS[model]
    sizes = [rows, rows // 10, rows // 10]
    x = torch.randn(sum(sizes), *shape)
    y = (x.flatten(1) @ torch.randn(x[0].numel(), 20)).view(-1, 2, 10).argmax(-1)
    splits = list(zip(x.split(sizes), y.split(sizes), strict=True))
    return classification(lambda: Heads(trunk(), features, 2, white=1), ["a", "b"], splits)
