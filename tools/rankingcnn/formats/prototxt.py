"""Nets and solvers as text."""

from google.protobuf import text_format

from rankingcnn.errors import InputError
from rankingcnn.formats.schema import LayerParameter, Message, NetParameter, SolverParameter

# Old type names that are not simply the new ones in capitals.
OLD_TYPES = {"LRN": "LRN", "RELU": "ReLU", "TANH": "TanH", "SOFTMAX_LOSS": "SoftmaxWithLoss"}


def parse_solver(text: str, source: object) -> Message:
    return _parse(text, SolverParameter(), source)


def parse_net(text: str, source: object) -> Message:
    """A net in today's syntax, whichever one the text uses."""
    net = _parse(text, NetParameter(), source)
    if net.layers and net.layer:
        raise InputError(f"{source} mixes old `layers` with new `layer` entries.")
    layers = [*_input_layers(net), *map(_upgrade, net.layers), *net.layer]
    upgraded = NetParameter(name=net.name, layer=layers)
    if net.force_backward:
        upgraded.force_backward = True
    return upgraded


def to_text(message: Message) -> str:
    return text_format.MessageToString(message)


def _parse(text: str, message: Message, source: object) -> Message:
    try:
        return text_format.Parse(text, message)
    except (text_format.ParseError, ValueError, RecursionError) as error:
        raise InputError(f"{source} cannot be read, or uses an unsupported field: {error}") from None


def _input_layers(net: Message) -> list[Message]:
    shapes = [list(shape.dim) for shape in net.input_shape]
    shapes += [net.input_dim[start : start + 4] for start in range(0, len(net.input_dim), 4)]
    parameters = {"shape": [{"dim": shape} for shape in shapes]}
    layer = LayerParameter(name="input", type="Input", top=net.input, input_param=parameters)
    return [layer] if net.input else []


def _upgrade(old: Message) -> Message:
    special = ("type", "blobs_lr", "weight_decay")
    layer = LayerParameter(**{f.name: value for f, value in old.ListFields() if f.name not in special})
    old_type = old.LayerType.Name(old.type)
    layer.type = OLD_TYPES.get(old_type, old_type.title().replace("_", ""))
    for index in range(max(len(old.blobs_lr), len(old.weight_decay))):
        param = layer.param.add()
        if index < len(old.blobs_lr):
            param.lr_mult = old.blobs_lr[index]
        if index < len(old.weight_decay):
            param.decay_mult = old.weight_decay[index]
    return layer
