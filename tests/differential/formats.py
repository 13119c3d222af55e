"""Generates uses of halves in memory, of images, and of Embedded C's fixed-point types."""

from .expressions import COMPARISONS, MODES
from .memory import Memory
from .tree import FLOAT, HALF, INT, UINT, Node, Type, literal, statement

_ORDERS = {1: ["R", "A", "INTENSITY", "LUMINANCE"], 2: ["RG", "RA"], 3: ["RGB"], 4: ["RGBA", "BGRA", "ARGB"]}
# For each suffix of `read_image`: its lane type, and the channel types that suit it, with the types that store them.
_CHANNELS = {
    "i": (INT, {"SIGNED_INT8": "char", "SIGNED_INT16": "short", "SIGNED_INT32": "int"}),
    "ui": (UINT, {"UNSIGNED_INT8": "uchar", "UNSIGNED_INT16": "ushort", "UNSIGNED_INT32": "uint"}),
    "f": (FLOAT, {"FLOAT": "float", "HALF_FLOAT": "half", "UNORM_INT8": "uchar", "SNORM_INT16": "short"}),
    "h": (HALF, {"HALF_FLOAT": "half", "UNORM_INT16": "ushort", "SNORM_INT8": "char"}),
}
_PACKED = {"UNORM_SHORT_565": "ushort", "UNORM_SHORT_555": "ushort", "UNORM_INT_101010": "uint"}
# The types of Embedded C, with their bits and the ends of their literals.
_EMBEDDED = [("short _Fract", 8, "hr"), ("_Fract", 16, "r"), ("long _Fract", 32, "lr")]
_EMBEDDED += [("short _Accum", 16, "hk"), ("_Accum", 32, "k"), ("long _Accum", 64, "lk")]


class Formats(Memory):
    def __init__(self, *settings):
        super().__init__(*settings)
        self.images = []

    def sources(self):
        has = self.features.__contains__ if self.in_kernel else lambda _: False
        return super().sources() | {self.read_halves: 4 * has("half"), self.read_image: 6 * has("images")}

    def expression_makers(self, type):
        return super().expression_makers(type) | {self.embedded: 8 * (type.lanes == 1 and "embedded" in self.features)}

    def half_form(self, lanes):
        """Return the end of a function's name, and the halves from one element to the next."""
        is_aligned = lanes > 1 and not self.portable and self.chance(0.4)
        return f"{'a' * is_aligned}_half{lanes if lanes > 1 else ''}", 4 if is_aligned and lanes == 3 else lanes

    def read_halves(self, type):
        (form, step), at = self.half_form(type.lanes), self.address()
        buffer = self.argument("in", HALF, "global", count=at.top * step + type.lanes)
        return Node(Type("float", type.lanes), f"vload{form}($, {buffer.name})", at.node)

    def store_halves(self, depth):
        type = Type(self.pick(["float", "float", "double"]), self.any_type().lanes)
        (form, step), item = self.half_form(type.lanes), self.item
        buffer = self.argument("out", HALF, "global", count=item.top * step + type.lanes, written=True)
        mode = self.pick(["", *(f"_{mode}" for mode in MODES[: 4 if self.portable else 6])])
        return [statement(f"vstore{form}{mode}($, {item.node}, {buffer.name});", self.expression(type, depth))]

    def new_image(self, access, extents):
        """Return an image of these extents, x first, and the suffix of its functions."""
        suffix = self.pick(["i", "ui", "f"] if self.portable else ["i", "ui", "f", "f", "f", "h"])
        channel_type, stored = self.pick([*_CHANNELS[suffix][1].items()][: 1 if self.portable and suffix == "f" else 4])
        channels = 4 if self.portable else self.pick([1, 1, 2, 3, 4, 4])
        order = "RGBA" if self.portable else self.pick(_ORDERS[channels])
        if suffix == "f" and not self.portable and self.chance(0.15):
            (channel_type, stored), channels, order = self.pick([*_PACKED.items()]), 1, "RGB"
        kinds = {1: ["image1d_t"], 2: ["image2d_t"] * 4 + ["image1d_array_t"], 3: ["image3d_t", "image2d_array_t"]}
        kind = "image2d_t" if self.portable else self.pick(kinds[len(extents)])
        image = self.argument("image", Type(stored), "global", shape=[*extents[::-1], channels])
        image.image, image.text = {"order": order, "channel_type": channel_type}, f"{access} {kind} {image.name}"
        image.written = access == "write_only"
        return image, suffix

    def coordinates(self, lane, parts):
        parts = parts + [Node(None, "0")] * (len(parts) == 3)
        type = Type(lane, len(parts))
        return Node(None, f"({type})({', '.join([f'({lane})($)'] * len(parts))})", *parts)

    def read_image(self, _type):
        if not self.images or self.chance(0.3):
            extents = [self.pick([self.w, self.w, self.w + 2, self.between(1, 9)]), self.pick([self.h, 3]), 2]
            self.images.append(self.new_image("read_only", extents[: 2 if self.portable else self.pick([1, 2, 2, 3])]))
        image, suffix = self.pick(self.images)
        parts = [self.column().node, Node(None, f"(int)y + {self.between(-1, 1)}"), Node(None, "r")]
        parts[0] = self.pick([parts[0], Node(None, f"(int)x + {self.between(-3, 3)}"), self.expression(INT, 0)])
        parts, lane, settings = (
            parts[: len(image.shape) - 1],
            "int",
            {"addressing": self.pick(["clamp", "clamp_to_edge"])},
        )
        if not self.portable and self.chance(0.5):
            settings = {"normalized": self.chance(0.5), "filter": self.pick(["nearest", "linear"])}
            settings["addressing"] = self.pick(["none", "clamp", "clamp_to_edge", "repeat", "mirrored_repeat"])
            factor = self.pick(["0.37f", "0.5f", "1.0f", "-0.03f"])
            parts, lane = [Node(None, f"(int)($) * {factor} + 0.5f", part) for part in parts], "float"
            parts[0] = self.expression(FLOAT, 0) if self.chance(0.2) else parts[0]
        if self.portable:
            sampler = "CLK_NORMALIZED_COORDS_FALSE | CLK_FILTER_NEAREST | CLK_ADDRESS_" + settings["addressing"].upper()
            self.globals.insert(0, statement(f"constant sampler_t {(name := self.name('how'))} = {sampler};"))
        else:
            sampler = self.argument("how", INT, value=settings)
            sampler.text = f"sampler_t {(name := sampler.name)}"
        text = f"read_image{suffix}({image.name}, {name}, $)"
        return Node(_CHANNELS[suffix][0]._replace(lanes=4), text, self.coordinates(lane, parts))

    def write_image(self, depth):
        rows = self.h * self.d
        extents = [self.w, rows, 1][: 2 if self.portable else self.pick([2, 2, 3, 1 if rows == 1 else 2])]
        image, suffix = self.new_image("write_only", extents)
        at = self.coordinates("int", [Node(None, text) for text in ("x", "r", "0")[: len(extents)]])
        colour = self.expression(_CHANNELS[suffix][0]._replace(lanes=4), depth)
        return [statement(f"write_image{suffix}({image.name}, $, $);", at, colour)]

    def embedded_type(self):
        """Return a type's name, the integer that holds it, and the end of its literals."""
        (name, bits, suffix), signed = self.pick(_EMBEDDED[: self.pick([2, 5, 6])]), self.chance(0.7)
        name = "_Sat " * self.chance(0.5) + "unsigned " * (not signed) + name
        return name, INT.integer(signed, bits), "u" * (not signed) + suffix

    def embedded_value(self, depth):
        name, bits, suffix = self.embedded_type()
        form = self.weighted({"bits": 4, "literal": 1, "number": 1} | {"operator": 12 * depth, "unary": 4 * depth})
        if form == "bits":
            return Node(None, f"__builtin_astype(({bits})$, {name})", self.expression(bits, 0))
        if form == "literal":
            return Node(None, self.pick(["0.0", "0.5", "0.99", "0.3", "1.0", "0.01"]) + suffix)
        if form == "number":
            return Node(None, f"({name})$", self.expression(self.any_type(1), 0))
        first = self.embedded_value(depth - 1)
        if form == "unary":
            return Node(
                None,
                self.pick([f"({name})$", "(- $)", *(f"($ {s} {self.between(0, 9)})" for s in ("<<", ">>"))]),
                first,
            )
        integer = literal(INT, self.between(-3, 9)) if self.chance(0.5) else self.expression(self.any_integer(), 0)
        return Node(
            None,
            f"($ {self.pick('++--***/')} $)",
            first,
            integer if self.chance(0.2) else self.embedded_value(depth - 1),
        )

    def embedded(self, type, depth):
        value, (name, bits, _) = self.embedded_value(depth + 1), self.embedded_type()
        if self.chance(0.1):
            return Node(type, f"({type})($ {self.pick(COMPARISONS)} $)", value, self.embedded_value(0))
        if type.is_float or self.chance(0.15):
            return Node(type, f"({type})$", value)
        return self.converted(type, Node(bits, f"as_{bits}(({name})$)", value))
