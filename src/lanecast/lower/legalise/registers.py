"""Keeps, for each vector of the old function, the list of registers that hold it in the new one.

The last register of a list may have unused lanes. If the target has mask registers, a mask has one bit for each lane.
Otherwise it is an integer vector as wide as the data that was compared, in which true is a lane of all ones.
"""

from collections import Counter
from collections.abc import Sequence

from ...ir import BOOL, COMPARISONS, I32, SATURATE, Construct, Op, Rounding, Type, const, const_lanes, walk
from ...passes.shuffles import Pick, flatten
from ...passes.vector_rewriter import VectorRewriter
from ...targets import Target
from ...targets.legality import register_type


class Registers(VectorRewriter):
    """`parts` holds the lists. `usual_lane` is the lane width of a mask whose data is not known."""

    def __init__(self, function: Construct, target: Target) -> None:
        super().__init__()
        self.target = target
        self.parts: dict[Op, list[Op]] = {}
        widths = Counter(
            op.args[0].type.bits
            for op in walk(function.body)
            if op.name in COMPARISONS and op.type.is_vector and op.args[0].type.bits > 1
        )
        self.usual_lane = I32.with_bits(widths.most_common(1)[0][0] if widths else 32)

    def register_of(self, type: Type) -> Type:
        if type.is_vector and type.lane is BOOL:
            return self.mask_for(self.register_of(type.with_lane(self.usual_lane)))
        register = register_type(self.target, type)
        # After `promote_lanes`, lanes that no register has remain only at loads and stores. Keep those as scalars.
        return register if register.lane is type.lane else type.lane

    def mask_for(self, data: Type) -> Type:
        return (
            data.as_int(signed=True) if data.is_vector and not self.target.has_mask_registers else data.with_lane(BOOL)
        )

    def held(self, old: Op) -> list[Op]:
        """Return the registers that hold a value now, whatever their type."""
        if not old.type.is_vector:
            return [self.value(old)]
        return self.parts.get(old) or self.fetch(old, self.register_of(old.type))

    def fetch(self, old: Op, register: Type) -> list[Op]:
        """Return a value in registers of the given type, rearranged if need be."""
        lanes = old.type.lanes
        if old.name == "const":
            values = [register.wrap(-lane) for lane in old.attr] if old.type.lane is BOOL else old.attr
            return [const_lanes(register, tuple([values[i] for i in indices])) for indices in chunks(lanes, register)]
        if old.name == "splat":
            scalar = self.value(old.args[0])
            return [self.splat(self.mask_as(scalar, register.lane) if scalar.type is BOOL else scalar, register)] * len(
                chunks(lanes, register)
            )
        return self.reshape([old] if old.name == "argument" else self.held(old), lanes, register)

    def reshape(self, parts: list[Op], lanes: int, register: Type) -> list[Op]:
        """Move a vector of `lanes` lanes from the registers in `parts` to registers of another type."""
        held = parts[0].type
        if held is register:
            return parts
        if held.lane is not register.lane:
            if held.is_vector and register.is_vector:
                return self.across(parts, lanes, register, "convert", SATURATE)
            if held.is_vector:
                parts = self.reshape(parts, lanes, held.lane)
            parts = [self.mask_as(part, register.lane) for part in parts]
        each = parts[0].type.lanes
        return [
            self.pick([(parts[i // each], i % each) for i in indices], register) for indices in chunks(lanes, register)
        ]

    def mask_as(self, scalar: Op, lane: Type) -> Op:
        """Return one lane of a mask in another form: a bool, or an integer that is all ones or zero."""
        truth = scalar if scalar.type is BOOL else self.lt(self.convert(scalar, scalar.type.as_int(signed=True)), 0)
        return truth if lane is BOOL else self.select(truth, const(lane, -1), 0)

    def across(self, parts: list[Op], lanes: int, register: Type, name: str, how: Rounding) -> list[Op]:
        """Convert between registers that hold different numbers of lanes."""
        each, made = parts[0].type.lanes, []
        for first in range(0, lanes, register.lanes):
            sources = parts[first // each : (first + register.lanes - 1) // each + 1]
            made.append(self.emit("convert_lanes", register, tuple(sources), (name, how, first % each)))
        return made

    def pick(self, chosen: Sequence[Pick], register: Type) -> Op:
        sources, indices = flatten(list(chosen))
        if sources[0].type is register and indices == tuple(range(register.lanes)):
            return sources[0]
        return self.shuffle(sources, indices, register)


def chunks(lanes: int, register: Type) -> list[list[int]]:
    """Return the numbers of the lanes that each register holds. Unused lanes repeat others of the same register."""
    each = register.lanes
    return [[first + i % (lanes - first) for i in range(each)] for first in range(0, lanes, each)]
