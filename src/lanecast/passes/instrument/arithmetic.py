"""Checks for signed overflow, division by zero and conversions that do not fit."""

from ...ir import F32, I64, VOID, Builder, Check, Op, Rewriter, Rounding, Type, const, numbers

_SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "rem": "%"}


def require(b: Builder, holds: Op, kind: str, text: str, *details: Op) -> None:
    """`{0}` and `{1}` in the text stand for the details."""
    first, second, *_ = *(b.convert(detail, I64) for detail in details), const(I64, 0), const(I64, 0)
    b.emit("require", VOID, (b.all(holds), first, second), Check(kind, text))


class ArithmeticChecks(Rewriter):
    def rewrite(self, op: Op, args: tuple[Op, ...]) -> Op:
        if op.name != "watch":
            return super().rewrite(op, args)
        what, subject = op.attr
        if what in ("div", "rem"):
            require(self, self.ne(args[1], 0), "division", "division by zero")
        if what == "fixed":
            require(self, self.eq(*args), "overflow", f"fixed-point overflow: the result does not fit '{subject}'")
        elif what in _SIGNS and args[0].type.signed:
            self._overflow(what, *args)
        elif what in ("assign", "cast", "convert") and subject[0].is_int:
            (self._from_integer if args[0].type.is_int else self._from_float)(what, args[0], *subject)
        return op

    def _overflow(self, name: str, a: Op, b: Op) -> None:
        type = a.type
        if name in ("div", "rem"):
            fits = self.or_(self.ne(a, type.min), self.ne(b, -1))
        elif name == "mul":
            high = self.binary("mul_fix", a, b, Rounding("rtn", frac=type.bits))
            fits = self.eq(high, self.shr(self.mul(a, b), type.bits - 1))
        else:
            fits = self.eq(self.binary(f"{name}_sat", a, b), self.binary(name, a, b))
        if type.is_vector:
            require(
                self, fits, "overflow", f"signed overflow: '{_SIGNS[name]}' does not fit a lane of {type.bits} bits"
            )
        else:
            text = f"signed overflow: {{0}} {_SIGNS[name]} {{1}} does not fit {type.bits} bits"
            require(self, fits, "overflow", text, a, b)

    def _from_integer(self, what: str, a: Op, lane: Type, _mode: str | None) -> None:
        """A cast says to wrap. So, in C, does an assignment to an unsigned type, or to one that is as wide."""
        if what == "cast" or (what == "assign" and not (lane.signed and lane.bits < a.type.bits)):
            return
        fits = self.eq(a, self.clamp(a, a.type.clamp(lane.min), a.type.clamp(lane.max)))
        is_shown = not a.type.is_vector and I64.holds(a.type.range)
        text = f"out-of-range conversion: {'{0}' if is_shown else 'the value'} does not fit {lane.description}"
        require(self, fits, "conversion", text, *[a] * is_shown)

    def _from_float(self, _what: str, x: Op, lane: Type, mode: str | None) -> None:
        x = self.convert(x, F32) if x.type.bits < 32 else x
        whole = self.unary("round", x, Rounding(mode or "rtz"))
        low, high = (
            const(x.type, [numbers.from_ratio(x.type.lane, limit, 1, "rtz")] * x.type.lanes) for limit in lane.range
        )
        fits = self.and_(self.le(low, whole), self.le(whole, high))
        require(
            self, fits, "conversion", f"out-of-range conversion: the float is NaN or does not fit {lane.description}"
        )
