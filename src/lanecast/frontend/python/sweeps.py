"""The kernels that reduce or scan an elementwise function over whole arrays.

In their arrays, the axes that are kept come before those that are reduced. A *line* is all the terms of one result.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ... import ir
from ...diagnostics import NOWHERE
from ...ir import Op, const
from ...ir.layouts import Layout
from ...ir.pointers import ZERO
from . import arrays, orders
from .array_calls import ArrayCall
from .folds import Folds, State, Term
from .interface import ARRAY, BLOCK, LANES, Formal, Stage, Sweep, Translation
from .statements import Statements
from .types import U64
from .values import Array, Emitter, Number, Value, python_int

_PARTIALS = Formal("partial results", ARRAY, U64)  # By line, word of the state, and block.


def folds_of(name: str, call: ArrayCall, with_fma: bool) -> tuple[Folds, Translation]:
    """Also return the translation of one term, from which they were found."""
    found: list[Folds] = []

    def body(translator: Statements, values: list[Value]) -> None:
        b = translator.b
        results = call.results_for(translator, [arrays.load(b, x, 0) if isinstance(x, Array) else x for x in values])
        b.span = NOWHERE
        found.append(Folds(b, name, [Term.of(b, value) for value in results], with_fma=with_fma))

    probe = call.translate_with(call.formals, {}, body)
    return found[-1], probe


def formals_for(call: ArrayCall, folds: Folds, stage: Stage) -> list[Formal]:
    results = [Formal(f"out{index or ''}", ARRAY, call.as_stored(type)) for index, type in enumerate(folds.types)]
    return [
        *list(call.formals) * stage.takes_operands,
        *[_PARTIALS] * stage.has_partials,
        *results * stage.gives_results,
    ]


def translate(call: ArrayCall, folds: Folds, sweep: Sweep, layouts: Mapping[int, Layout]) -> Translation:
    def body(translator: Statements, values: list[Value]) -> None:
        kernel = _Kernel(translator, call, folds, sweep, values)
        kernel.scan() if folds.name == "cumsum" else kernel.reduce()

    translation = call.translate_with(formals_for(call, folds, sweep.stage), layouts, body)
    local_size = (LANES, 1, 1) if sweep.in_groups else None
    return translation._replace(kernel=replace(translation.kernel, local_size=local_size))


def _word(b: Emitter, op: Op) -> Number:
    return Number(b.astype(op, ir.U64) if op.type.is_float else b.convert(op, ir.U64), U64)


class _Kernel:
    def __init__(
        self, translator: Statements, call: ArrayCall, folds: Folds, sweep: Sweep, values: list[Value]
    ) -> None:
        self.translator, self.call, self.folds, self.sweep = translator, call, folds, sweep
        self.b, stage = translator.b, sweep.stage
        count = len(call.formals) * stage.takes_operands
        self.operands, self.outputs = values[:count], values[count + stage.has_partials :]
        self.partials: Array = values[count] if stage.has_partials else None  # type: ignore[assignment]
        x, y, z = (ir.item("group_id" if sweep.in_groups and not axis else "global_id", axis) for axis in range(3))
        last, others, self.block = (x, y, z) if sweep.is_across else (y, z, x)
        if stage.takes_operands:
            shape = next(x.shape for x in values if isinstance(x, Array))
            kept, self.shape = (
                shape[: sweep.kept],
                [const(ir.I64, sweep.length)] if sweep.length else shape[sweep.kept :],
            )
        else:
            kept, self.shape = self.partials.shape[:1], self.partials.shape[2:]
        self.outer = [*orders.unravel(self.b, others, kept[:-1]), last][: len(kept)]
        self.line = self.b.add(self.b.mul(others, kept[-1]), last) if kept[1:] else last if kept else ZERO

    def _take_term(self, state: State, indices: Sequence[Op], number: Op) -> State:
        b, place = self.b, [*self.outer, *indices]
        operands = [arrays.element_at(b, x, place) if isinstance(x, Array) else x for x in self.operands]
        return self.folds.add(b, state, self.folds.scalars(b, self.call.results_for(self.translator, operands)), number)

    def _partial(self, block: Op) -> State:
        b, start = self.b, self.folds.start
        words = (arrays.element_at(b, self.partials, [self.line, const(ir.I64, at), block]) for at in range(len(start)))
        return tuple(
            [
                (b.astype if x.type.is_float else b.convert)(word.op, x.type)
                for word, x in zip(words, start, strict=True)
            ]
        )

    def _put_partial(self, block: Op, state: State) -> None:
        for at, op in enumerate(state):
            arrays.store(self.b, self.partials, (python_int(self.line), at, python_int(block)), _word(self.b, op))

    def _put_results(self, indices: Sequence[Op], state: State) -> None:
        for output, value in zip(self.outputs, self.folds.finish(self.b, state), strict=True):
            arrays.store(self.b, arrays.part_at(self.b, output, indices), (), value)

    def reduce(self) -> None:
        b, folds, sweep, stage = self.b, self.folds, self.sweep, self.sweep.stage
        count = orders.count_of(b, self.shape)
        terms, first = orders.Terms(self.shape, self._take_term), ZERO
        if not stage.takes_operands:
            terms = terms._replace(step=lambda state, _, block: folds.merge(b, state, self._partial(block)))
        elif not sweep.has_blocks:
            first, count = orders.block_of(b, self.block if stage.has_partials else ZERO, count)

        def put(state: State) -> None:
            if stage.gives_results:
                return self._put_results([self.line], state)
            self._put_partial(self.block, state)

        if sweep.in_groups:
            with orders.in_a_group(b, folds, terms, first, count, sweep.has_blocks) as state:
                put(state)
        elif sweep.length:
            put(orders.unrolled(b, folds, terms.step, [sweep.length]))
        else:
            put(orders.block_alone(b, folds, terms, first, count))

    def scan(self) -> None:
        """A long line takes three launches: the total of each block, their running sums, and the blocks themselves."""
        b, folds, stage, terms = self.b, self.folds, self.sweep.stage, orders.Terms(self.shape, self._take_term)

        def put(indices: Sequence[Op], state: State) -> None:
            self._put_results([*self.outer, *indices], state)

        if not stage.has_partials:
            orders.scan_alone(b, folds, terms, put)
        elif stage.gives_results:
            orders.scan_block(b, folds, terms, self.block, self._partial(self.block), put)
        elif stage.takes_operands:  # No block comes after the last, so only full ones need a total.
            total = orders.in_turn(b, folds.start, terms, b.mul(self.block, BLOCK), const(ir.I64, BLOCK))
            self._put_partial(self.block, total)
        else:
            offset = orders.Running(b, folds.start)
            with b.counting(ZERO, self.shape[0]) as block:
                total = self._partial(block)
                self._put_partial(block, offset.get())
                offset.set(folds.merge(b, offset.get(), total))
