"""What OpenCL's host API can ask about a kernel's source."""

from typing import NamedTuple

from ... import ir
from ...diagnostics import Source
from . import syntax as s
from . import types
from .context import Function
from .options import Options
from .preprocessor import Files
from .types import CType, ImageType, PointerType
from .unit import Unit, reached

_REPORTED_ATTRIBUTES = ("reqd_work_group_size", "work_group_size_hint", "vec_type_hint", "intel_reqd_sub_group_size")


class Declared(NamedTuple):
    """A parameter as it was written. Only an image has an `access`, and only a pointer has `qualifiers`."""

    type_name: str
    space: str
    access: str = ""
    qualifiers: tuple[str, ...] = ()


class Description(NamedTuple):
    parameters: list[Declared]
    attributes: list[str]
    local_bytes: int
    private_bytes: int
    sub_group_size: int


class Reflecting(Unit):
    def __init__(self, source: Source, options: Options, files: Files) -> None:
        self._declared: dict[str, list[Declared]] = {}
        super().__init__(source, options, files)

    def _entry(self, function: Function, definition: s.FunctionDefinition) -> ir.Kernel:
        """The parameters are read now, while their typedefs are in scope."""
        self._declared[function.name] = [_declared(written, type) for written, type in self._parameters(function)]
        return super()._entry(function, definition)

    def describe(self, name: str) -> Description:
        definition = self._kernel_functions[name].definition
        assert definition
        attributes = definition.specifiers.attributes + definition.declarator.attributes
        reported = [attribute.spelling for attribute in attributes if attribute.name in _REPORTED_ATTRIBUTES]
        used = (arg for op in reached(self.kernels[name].function) for arg in op.args)
        buffers = {op.attr for op in used if op.name == "buffer"}
        local, private = (sum(b.byte_count or 0 for b in buffers if b.space == space) for space in ("local", "private"))
        return Description(self._declared[name], reported, local, private, self.kernels[name].sub_group_size)


def _declared(written: s.TypeName, type: CType) -> Declared:
    name = _type_name(written, type)
    if isinstance(type, ImageType):
        return Declared(name, "global", type.access)
    if not isinstance(type, PointerType):
        return Declared(name, "private")
    steps = written.declarator.steps
    flags = steps[-1].flags if steps and isinstance(steps[-1], s.PointerTo) else written.specifiers.flags
    holds = {
        "const": type.const or type.space == "constant",
        "volatile": type.volatile,
        "restrict": "restrict" in flags,
    }
    return Declared(name + "*" * bool(steps), type.space, "", tuple(filter(holds.get, holds)))


def _type_name(written: s.TypeName, type: CType) -> str:
    """A typedef or a tag keeps its name. Keywords become OpenCL's word for them, as `unsigned int` does `uint`."""
    match written.specifiers:
        case s.Specifiers(other=s.StructSpecifier(keyword, str(tag))):
            return f"{keyword} {tag}"
        case s.Specifiers(other=s.EnumSpecifier(str(tag))):
            return f"enum {tag}"
        case s.Specifiers(words=[word]) if word not in ("signed", "unsigned"):
            return word
    return str(types.innermost(type.target) if isinstance(type, PointerType) else type)
