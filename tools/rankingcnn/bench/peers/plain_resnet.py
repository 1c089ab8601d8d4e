"""ResNet-18 and ResNet-50 in stock torch.nn modules, under timm's names."""

from torch import Tensor, nn

BLOCKS = {18: (2, 2, 2, 2), 50: (3, 4, 6, 3)}


class Block(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        narrow = [(inputs, width, 1, 1), (width, width, 3, stride), (width, 4 * width, 1, 1)]
        self.convolutions = narrow if bottleneck else [(inputs, width, 3, stride), (width, width, 3, 1)]
        for number, (before, after, kernel, step) in enumerate(self.convolutions, 1):
            self.add_module(f"conv{number}", nn.Conv2d(before, after, kernel, step, kernel // 2, bias=False))
            self.add_module(f"bn{number}", nn.BatchNorm2d(after))
        self.outputs, self.downsample = after, nn.Sequential()
        if stride > 1 or inputs != after:
            self.downsample = nn.Sequential(nn.Conv2d(inputs, after, 1, stride, bias=False), nn.BatchNorm2d(after))

    def forward(self, x: Tensor) -> Tensor:
        y = x
        for number in range(1, len(self.convolutions) + 1):
            y = self.get_submodule(f"conv{number}")(y.relu_() if number > 1 else y)
            y = self.get_submodule(f"bn{number}")(y)
        return y.add_(self.downsample(x)).relu_()


class ResNet(nn.Module):
    def __init__(self, depth: int, outputs: int) -> None:
        super().__init__()
        self.conv1, self.bn1, channels = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64), 64
        for stage, count in enumerate(BLOCKS[depth], 1):
            blocks = nn.Sequential()
            for index in range(count):
                blocks.append(block := Block(channels, 32 << stage, 1 + (stage > 1 and not index), depth == 50))
                channels = block.outputs
            self.add_module(f"layer{stage}", blocks)
        self.fc = nn.Linear(channels, outputs)

    def features(self, x: Tensor) -> Tensor:
        x = nn.functional.max_pool2d(self.bn1(self.conv1(x)).relu_(), 3, 2, 1)
        for stage in range(1, 5):
            x = self.get_submodule(f"layer{stage}")(x)
        return x.mean((2, 3))

    def forward(self, x: Tensor) -> Tensor:
        scores: Tensor = self.fc(self.features(x))
        return scores
