"""Encoders that give features at 1/8 and 1/16 size, with the tensor names of timm's files."""

from torch import Tensor, nn

_VGG_STAGES = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))  # channels, convolutions


class VGG16(nn.Module):
    """The 13 convolutions and the first four poolings."""

    channels = (512, 512)

    def __init__(self, batch_norm: bool) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        inputs = 3
        for outputs, depth in _VGG_STAGES:
            if layers:
                self.last_pooling = len(layers)
                layers.append(nn.MaxPool2d(2))
            for _ in range(depth):
                norm = [nn.BatchNorm2d(outputs)] if batch_norm else []
                layers += [nn.Conv2d(inputs, outputs, 3, padding=1), *norm, nn.ReLU(inplace=True)]
                inputs = outputs
        self.features = nn.Sequential(*layers)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        conv4_3 = self.features[: self.last_pooling](image)
        return conv4_3, self.features[self.last_pooling :](conv4_3)


class _ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(outputs))

    def forward(self, features: Tensor) -> Tensor:
        change = self.bn2(self.conv2(self.bn1(self.conv1(features)).relu_()))
        return (change + self.downsample(features)).relu_()


class ResNet18(nn.Module):
    """The stem and the first three stages."""

    channels = (128, 256)

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.pool = nn.MaxPool2d(3, 2, 1)
        self.layer1, self.layer2, self.layer3 = (
            nn.Sequential(_ResidualBlock(inputs, outputs), _ResidualBlock(outputs, outputs))
            for inputs, outputs in ((64, 64), (64, 128), (128, 256))
        )

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        # ReLU and max pooling commute; pooling first leaves a quarter of the work.
        stem = self.pool(self.bn1(self.conv1(image))).relu()
        eighth = self.layer2(self.layer1(stem))
        return eighth, self.layer3(eighth)
