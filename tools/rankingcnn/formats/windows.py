"""The several ways in which a prototxt gives a sliding window."""

from rankingcnn.errors import InputError
from rankingcnn.formats.schema import Message

Pair = tuple[int, int]


def window(layer: Message, settings: Message) -> tuple[Pair, Pair, Pair]:
    """Kernel, stride and pad, each given as one number, as two, or as _h and _w."""

    def read(name: str, prefix: str, default: int) -> Pair:
        if settings.HasField(f"{prefix}_h") or settings.HasField(f"{prefix}_w"):
            return getattr(settings, f"{prefix}_h"), getattr(settings, f"{prefix}_w")
        value = getattr(settings, name)
        return pair([value] if isinstance(value, int) else list(value), default)

    kernel, stride, pad = read("kernel_size", "kernel", 0), read("stride", "stride", 1), read("pad", "pad", 0)
    if min(*kernel, *stride) < 1:
        raise InputError(f"Layer {layer.name!r} does not fit the net: its kernel is {kernel} and its stride {stride}.")
    return kernel, stride, pad


def pair(values: list[int], default: int) -> Pair:
    return (values[0], values[-1]) if values else (default, default)
