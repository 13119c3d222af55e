"""Calls of the image functions, and kernels specialised on the formats and samplers of a launch.

An image is carried as its buffer and a sampler as its bits. Neither can be assigned or chosen at run time, so copying
each function for its caller's images makes both known at every use. Until then a use is an operation named `image`,
whose `attr` builds the real code.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from ... import builtins, ir
from ...builtins import images
from ...builtins.pixels import Format
from ...diagnostics import error
from ...ir.layouts import stored_lanes
from ..buffers import companion_name
from . import types
from .types import ImageType, Number
from .values import NOTHING, Value, of

FUNCTIONS = re.compile(
    r"(read|write)_image(f|i|ui|h)|get_image_(width|height|depth|array_size|dim|channel_order|channel_data_type)"
)
_LANES = {"f": ir.F32, "i": ir.I32, "ui": ir.U32, "h": ir.F16}

# A format for each image among a kernel's parameters and the bits of each sampler, by the parameter's name.
Settings = dict[str, Format | int]
_Build = Callable[..., ir.Op | None]


def call_image_function(call: builtins.Call, name: re.Match[str], arguments: list[Value]) -> Value:
    if not arguments or not isinstance(image := arguments[0].type, ImageType):
        raise call.mismatch("the first argument must be an image")
    if name[3]:
        return _query(call, name[3], image, arguments)
    if image.access == ("write_only" if name[1] == "read" else "read_only"):
        message = f"'{call.name}' cannot be used on a {image.access} image"
        raise error("image-access", call.span, message, f"declare the parameter {name[1]}_only")
    lane, rest = _LANES[name[2]], arguments[1:]
    if name[1] == "write":
        if len(rest) != 2:
            raise call.mismatch("it takes an image, coordinates and a colour")
        position = _vector(call, rest[0], _coordinates(image, ir.I32))
        return _later(call, ir.VOID, images.write, arguments[0].op, position, _vector(call, rest[1], lane.vector(4)))
    if len(rest) not in (1, 2) or not isinstance(rest[-1].type, Number):
        raise call.mismatch("it takes an image, perhaps a sampler, and coordinates")
    sampler = ir.const(ir.U32, 0)
    if len(rest) == 2:
        if rest[0].type is not types.SAMPLER and not (types.is_integer(rest[0].type) and rest[0].op.name == "const"):
            raise call.mismatch("the second argument must be a sampler")
        sampler = rest[0].op
    is_float = rest[-1].op.type.is_float and len(rest) == 2
    position = _vector(call, rest[-1], _coordinates(image, ir.F32 if is_float else ir.I32))

    def read(b: ir.Builder, image: images.Image, sampler: ir.Op, position: ir.Op) -> ir.Op:
        assert sampler.constant is not None
        return images.read(b, image, sampler.constant, position, lane)

    return _later(call, lane.vector(4), read, arguments[0].op, sampler, position)


def _query(call: builtins.Call, what: str, image: ImageType, arguments: list[Value]) -> Value:
    extents = images.KINDS[image.kind]
    if len(arguments) != 1 or not ({"dim": "height"}.get(what, what) in extents or what.startswith("channel")):
        raise call.mismatch()
    type = ir.I32.vector(4 if "depth" in extents else 2) if what == "dim" else ir.I32
    answer = _later(call, type, lambda b, image: images.query(b, image, what), arguments[0].op)
    return of(call.b.convert(answer.op, ir.U64)) if what == "array_size" else answer


def _coordinates(image: ImageType, lane: ir.Type) -> ir.Type:
    return lane.with_lanes(stored_lanes(len(images.KINDS[image.kind])))


def _vector(call: builtins.Call, given: Value, type: ir.Type) -> ir.Op:
    if not isinstance(given.type, Number) or (given.op.type.is_vector and given.op.type is not type):
        raise call.mismatch(f"it needs '{types.number(type)}' in place of '{given.type}'")
    return call.b.splat(call.b.convert(given.op, type), type)


def _later(call: builtins.Call, type: ir.Type, build: _Build, *args: ir.Op) -> Value:
    op = call.b.emit("image", type, args, build)
    return NOTHING if type is ir.VOID else of(op)


def specialise(kernel: ir.Kernel, settings: Settings, opaque: dict[ir.Construct, list[int]]) -> ir.Kernel:
    """`opaque` has each function that takes an image, and which of its parameters are images and samplers."""
    parameters, known, samplers = [], {}, {}
    taken = {parameter.name for parameter in kernel.parameters}
    for parameter in kernel.parameters:
        parameters.append(parameter)
        setting = settings.get(parameter.name)
        if names := extent_names(parameter.spelling):
            extents = {name: ir.argument(ir.I32, companion_name(parameter.name, name, taken)) for name in names}
            parameters += [ir.Parameter(extent.attr, extent, "int", "i4") for extent in extents.values()]
            format = setting if isinstance(setting, Format) else Format()
            known[parameter.value] = images.Image(parameter.value, extents, format)
        elif parameter.spelling == str(types.SAMPLER):
            samplers[parameter.value] = ir.const(ir.U32, setting if isinstance(setting, int) else 0)
    function = _Specialiser(known, opaque, {}, samplers).run(kernel.function)
    return replace(kernel, parameters=parameters, function=function)


def extent_names(spelling: str) -> Sequence[str]:
    """Return the extents that follow a parameter as hidden ones, which is none unless it is an image."""
    return images.KINDS.get(spelling.rpartition(" ")[2], ()) if spelling.startswith(types.ACCESSES) else ()


class _Specialiser(ir.Rewriter):
    def __init__(
        self,
        known: dict[ir.Op, images.Image],
        opaque: dict[ir.Construct, list[int]],
        copies: dict[tuple[ir.Op, ...], ir.Construct],
        fixed: dict[ir.Op, ir.Op],
    ) -> None:
        super().__init__()
        self.known, self.opaque, self.copies, self.fixed = known, opaque, copies, fixed

    def value(self, old: ir.Op) -> ir.Op:
        return self.fixed.get(old) or super().value(old)

    def rewrite(self, op: ir.Op, args: tuple[ir.Op, ...]) -> ir.Op:
        if op.name != "image":
            return super().rewrite(op, args)
        result: ir.Op = op.attr(self, self.known[args[0]], *args[1:]) or op
        return result

    def copy_construct(self, op: ir.Construct) -> None:
        if op.name != "call" or op.attr not in self.opaque:
            return super().copy_construct(op)
        args = self.values(op.args)
        fixed = {op.attr.params[index]: args[index] for index in self.opaque[op.attr]}
        key = op.attr, *fixed.values()
        if key not in self.copies:
            self.copies[key] = _Specialiser(self.known, self.opaque, self.copies, fixed).run(op.attr)
        self.bind(op.results, self.call(self.copies[key], args))
