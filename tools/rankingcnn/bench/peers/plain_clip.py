"""The trunk of CLIP's ResNet-50 in stock torch.nn modules, under timm's names."""

from collections import OrderedDict

from torch import Tensor, nn

from rankingcnn.bench.peers.plain_resnet import BLOCKS


def _named(**modules: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(modules))


def _unit(inputs: int, outputs: int, kernel: int, stride: int = 1, relu: bool = True) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return _named(conv=conv, bn=nn.BatchNorm2d(outputs), act=nn.ReLU(inplace=True) if relu else nn.Identity())


class Block(nn.Module):
    def __init__(self, inputs: int, width: int, halves: bool) -> None:
        super().__init__()
        self.pool = nn.AvgPool2d(2) if halves else nn.Identity()
        self.conv1_1x1, self.conv2_kxk = _unit(inputs, width, 1), _unit(width, width, 3)
        self.conv3_1x1, self.shortcut = _unit(width, 4 * width, 1, relu=False), nn.Sequential()
        if inputs != 4 * width:
            self.shortcut = _named(pool=self.pool, conv=_unit(inputs, 4 * width, 1, relu=False))

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.conv3_1x1(self.pool(self.conv2_kxk(self.conv1_1x1(x))))
        return y.add_(self.shortcut(x)).relu_()


def clip_trunk() -> nn.Sequential:
    stem = _named(conv1=_unit(3, 32, 3, 2), conv2=_unit(32, 32, 3), conv3=_unit(32, 64, 3), pool=nn.AvgPool2d(2))
    stages, channels = nn.Sequential(), 64
    for stage, count in enumerate(BLOCKS[50]):
        width = 64 << stage
        first = Block(channels, width, halves=stage > 0)
        stages.append(nn.Sequential(first, *(Block(4 * width, width, halves=False) for _ in range(count - 1))))
        channels = 4 * width
    return _named(stem=stem, stages=stages, pool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten())
