"""Runs a kernel in this process, through the native launcher."""

import ctypes
import math
import struct
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from ...analysis import shared_lines
from ...diagnostics import CompileError, TargetError
from ...ir import Fault, Grid
from ...lazy import cached_property
from ...llvm import abi, backend
from ...passes.inline import Assumptions, Promise
from ...pipeline import Recipe
from ...targets import Target
from ..core.arguments import Plain
from ..core.compiled import Compiled, least_share
from ..core.definition import Definition, Parameter
from ..core.grid import make_grid
from ..core.layouts import AnyArray
from ..core.runner import Launch, Runner, proved_long
from . import known_objects, threads
from .contests import CYCLES_PER_SECOND, FOR_EVER, Contest
from .native import launcher
from .native.launcher import Code, Promised, Setup, Slot
from .native.shapes import ANY_CHANNELS, ANY_STEP, Shape
from .native.words import packed_address

SETUPS_KEPT = 256
_CYCLES_PER_THREAD, _FEW_VECTORS = 4000, 64
_SECONDS_WORTH_THREADS = 20e-6
_FEW_ITEMS = 128
_LEAST_CYCLES = 1 / 16  # Of a work-item.
_CYCLES_BETWEEN_SIGNALS = 1 << 24
_FORMATS = {"i": "bhilqn", "u": "BHILQN", "f": "efd", "b": "?"}


def describe_slot(slot: Any, parameter: Parameter, dtype: Any) -> None:
    """Say which arguments the launcher may take without Python's help."""
    if parameter.space == "local":
        slot.kind, slot.formats = launcher.LOCAL, 1
        return
    if parameter.is_opaque or parameter.layout:
        slot.kind, slot.is_opaque, slot.item_bytes = launcher.ARRAY, parameter.is_opaque, parameter.size
    elif parameter.space and dtype is None and not parameter.by_value:
        slot.kind, slot.formats = launcher.ARRAY, launcher.NO_FORMAT
    if dtype is None or dtype.kind not in _FORMATS:
        return
    slot.item_bytes, slot.lanes = dtype.itemsize, parameter.lanes
    if parameter.space:
        slot.kind, slot.usual_dtype = launcher.ARRAY, id(np.dtype(dtype.type))  # NumPy never frees its own.
        slot.formats = sum(1 << ord(letter) - launcher.FIRST_FORMAT for letter in _FORMATS[dtype.kind])
    elif parameter.other_dtype:
        return  # Python turns the number into bits.
    elif dtype.kind != "f":
        slot.kind, slot.low, slot.high = launcher.INTEGER, np.iinfo(dtype).min, min(np.iinfo(dtype).max, 2**63 - 1)
    elif dtype.itemsize > 2:
        # `high` is the exponent field of a double from which it might not fit.
        slot.kind, slot.high = (launcher.SINGLE, 1023 + 127) if dtype.itemsize == 4 else (launcher.DOUBLE, 2048)


def _describe_shape(slot: Any, shape: Any, parameter: Parameter) -> None:
    assert parameter.layout
    shape.rank, shape.dense, step, channels = parameter.layout
    shape.channels = channels or ANY_CHANNELS * parameter.is_opaque
    shape.step, shape.row_multiple = ANY_STEP if step is None else step, parameter.row_multiple
    shape.lanes = parameter.size // slot.item_bytes * parameter.is_vector
    slot.kind, slot.shape = launcher.ARRAY if shape.rank else launcher.UNUSUAL, ctypes.addressof(shape)


def _granule(grid: Grid, compiled: Compiled, work: float, even_share: int) -> int:
    """Return the units of which a chunk has a multiple. It ends with a row or a vector, and shares no cache line."""
    width, count = grid.global_size[compiled.axis], grid.count(compiled.unit)
    if compiled.unit == "groups":
        return 1
    if (rows := count // width) >= 16 and width * work <= _CYCLES_BETWEEN_SIGNALS:
        return width * (compiled.rows if rows >= 4 * compiled.rows else 1)
    # A last chunk that is too short for vectors could take longer than all the others.
    if granule := even_share:
        while granule < count and (count % granule or granule) < compiled.shortest_run:
            granule += 1
        return granule
    granule = compiled.lanes * (64 if count > 4096 * compiled.lanes else 1)
    while granule < count < _FEW_VECTORS * compiled.lanes and 0 < count % granule < compiled.shortest_run:
        granule += compiled.lanes
    return granule


class InProcess(Runner):
    """There are two tables of slots: for arguments as users give them, and in their plain form."""

    most_threads = 1 << 30
    times_plans = True

    def __init__(self, definition: Definition, target: Target, recipe: Recipe) -> None:
        super().__init__(definition, target, recipe)
        parameters = definition.signature.parameters
        self.tables = Slot.allocate(len(self.declared)), Slot.allocate(len(parameters))
        self.usual_slots, self.shapes = (
            dict(zip(self.declared, self.tables[0], strict=True)),
            Shape.allocate(len(parameters)),
        )
        *words, self.block_words = abi.first_words(None if p.space else p.size for p in parameters)
        for index, (plain, parameter) in enumerate(zip(self.tables[1], parameters, strict=True)):
            plain.word = words[index]
            plain.kind = {None: launcher.BYTES, "local": launcher.LOCAL}.get(parameter.space, launcher.ARRAY)
            if usual := self.usual_slots.get(index):
                usual.word, usual.coincides = plain.word, parameter.coincides
                describe_slot(usual, parameter, self.binder.dtypes[index])
                if parameter.layout:
                    _describe_shape(usual, self.shapes[index], parameter)
        self.loaded: dict[Recipe, backend.Loaded] = {}
        self.by_entry: dict[int, Compiled] = {}
        self.setups: dict[Grid, _Setup] = {}
        self.record_formats: dict[bytes, Any] = {}  # Each is kept, as a slot may point to it.
        self.other_dtypes: dict[int, Any] = {}  # Likewise.

    def launch(self, range_: Any, /, *arguments: Any, **keywords: Any) -> None:
        super().launch(range_, *arguments, **keywords)
        known_objects.learn_tensors()
        for (index, slot), argument in zip(self.usual_slots.items(), arguments, strict=True):
            parameter = self.definition.signature.parameters[index]
            dtype = getattr(argument, "dtype", None)
            is_other = parameter.other_dtype and str(dtype).endswith(parameter.other_dtype)
            has_no_format = isinstance(parameter.dtype, np.dtype) or slot.formats == launcher.NO_FORMAT
            if parameter.space and dtype is not None and (is_other or has_no_format or parameter.by_value):
                slot.other_dtype = id(self.other_dtypes.setdefault(id(dtype), dtype))
                if parameter.by_value:
                    slot.item_bytes, slot.kind = parameter.size, launcher.STRUCT
            if isinstance(argument, np.ndarray) and argument.dtype.names and argument.ndim:
                self._admit_records(slot, parameter, argument)

    def _admit_records(self, slot: Any, parameter: Parameter, accepted: AnyArray) -> None:
        """Comparing fields is slow, so let the launcher take any later array whose records have the same format."""
        if not parameter.space or parameter.by_value or parameter.layout or parameter.is_opaque:
            return
        with suppress(ValueError):  # A union has no format.
            text = accepted.data.format.encode()
            kept = self.record_formats.setdefault(text, ctypes.create_string_buffer(text))
            slot.record, slot.record_bytes, slot.lanes = ctypes.addressof(kept), accepted.itemsize, parameter.lanes
            slot.kind = launcher.ARRAY

    def shortcut(self, range_: Any, otherwise: Launch) -> Launch:
        if not all(make_grid(range_, None, None, None).global_size):
            return otherwise
        grid = self.definition.signature.grid(range_, {})
        return self.setup(grid).builtin(0, _Keywords(self, range_, otherwise).launch) if grid.is_even else otherwise

    def shortcut_for_ranges_like(self, range_: tuple[int, ...], otherwise: Launch) -> Launch:
        return self.setup(self.definition.signature.grid(range_, {})).builtin(2, otherwise)

    def usual_sizes(self, grid: Grid) -> tuple[int, int, int]:
        return (share, 1, 1) if (share := self.even_share(grid)) else grid.global_size

    def even_share(self, grid: Grid) -> int:
        """Return each thread's work-items, if they are all in one row and so few that every vector counts."""
        count = grid.global_size[0]
        if grid.count("items") != count or (share := -(-count // threads.get_threads())) >= _FEW_ITEMS:
            return 0
        return min(max(share, self._least_share), count) if share < min(count, shared_lines.OWN_BYTES) else share

    @cached_property
    def _least_share(self) -> int:
        return least_share(self.definition, self.target)

    def setup(self, grid: Grid) -> "_Setup":
        if len(self.setups) > SETUPS_KEPT:
            self.setups = {}
        return self.setups.get(grid) or self.setups.setdefault(grid, _Setup(self, grid))

    def items_for_one_thread(self, entry: int) -> int:
        """Return the most work-items for which some loaded code is not worth a second thread."""
        return int(2 * _CYCLES_PER_THREAD / max(self.by_entry[entry].cycles, _LEAST_CYCLES))

    def describe(self, promises: Sequence[Promise]) -> Any:
        records = Promised.allocate(len(promises))
        for record, (index, low, high) in zip(records, promises, strict=True):
            parameter = self.definition.signature.parameters[index]
            record.word = self.tables[1][index].word + bool(parameter.space)
            record.mask = -1 if parameter.space or parameter.size == 8 else (1 << 8 * parameter.size) - 1
            record.low, record.spread = low, high - low
        return records

    def run(self, grid: Grid, arguments: Sequence[Plain]) -> None:
        self.setup(grid).run(*arguments)

    def load(self, recipe: Recipe, compiled: Compiled) -> int:
        with backend.lock:
            if recipe not in self.loaded:
                self.loaded[recipe] = backend.Loaded(compiled.image, abi.ENTRY)
        entry = self.loaded[recipe].addresses[abi.ENTRY]
        self.by_entry[entry] = compiled
        for index in tuple(self.written):
            self.usual_slots[index].is_written = self.tables[1][index].is_written = 1
        return entry


class _Keywords:
    """Keeps a builtin for each `local_size` and `global_offset` that a range has been launched with."""

    def __init__(self, runner: InProcess, range_: Any, otherwise: Launch) -> None:
        self.runner, self.range, self.otherwise = runner, range_, otherwise
        self.known: dict[object, Launch] = {}

    def launch(self, *arguments: Any, **keywords: Any) -> None:
        if not keywords:
            return self.otherwise(*arguments)
        key = tuple(keywords.items())
        try:
            launch = self.known.get(key)
        except TypeError:
            return self.otherwise(*arguments, **keywords)
        if launch:
            return launch(*arguments)
        self.otherwise(*arguments, **keywords)
        grid = self.runner.definition.signature.grid(self.range, keywords)
        if len(self.known) < SETUPS_KEPT and grid.is_even:
            self.known[key] = self.runner.setup(grid).builtin(0, partial(self.otherwise, **keywords))


class _Setup:
    """Owns the records that the launcher reads for one range. Each builtin keeps its setup alive.

    The records are for arguments as users give them, for plain ones, and for a launch that brings its own range.
    """

    def __init__(self, runner: InProcess, grid: Grid) -> None:
        self.runner, self.grid = runner, grid
        self.header = (ctypes.c_int64 * abi.HEADER_WORDS)(*abi.header(grid))
        self.records = Setup.allocate(3)
        self.records[2].takes_range = True
        self.codes: dict[Recipe, tuple[Any, Any]] = {}  # Each is kept, as another thread may be about to use it.
        self.contests: dict[Assumptions, Contest] = {}
        for record, slots in zip(self.records, (*runner.tables, runner.tables[0]), strict=True):
            record.pool, record.known = ctypes.addressof(threads.POOL), ctypes.addressof(known_objects.KNOWN)
            record.header = ctypes.addressof(self.header)
            record.slots, record.slot_count, record.block_words = (
                ctypes.addressof(slots),
                len(slots),
                runner.block_words,
            )
        self.run = self.builtin(1, self._compile_and_run)

    def builtin(self, table: int, general: Launch) -> Launch:
        launch: Launch = threads.builtin((packed_address(self.records[table]), general, self._report))
        return launch

    def _compile_and_run(self, *arguments: Plain) -> None:
        lacking = (recipe.assumptions for recipe, (code, _) in list(self.codes.items()) if code.lacks_interior)
        self.runner.lacking_interior.update(lacking)
        contest = self._contest(*self.runner.specialise(self.grid, arguments))
        if contest.is_due and not self.runner.is_large(self.grid, arguments):
            contest = self._as_large(arguments) or contest
        recipe, compiled = contest.next()
        code = self._code(recipe, compiled)
        for record in self.records:
            setattr(record, "apart" if recipe.assumptions.disjoint else "overlapping", ctypes.addressof(code))
        code.launches_left, start = 1 if contest.is_open else FOR_EVER, time.perf_counter()
        self.run(*arguments)
        code.launches_left = contest.record(recipe, time.perf_counter() - start)
        if code.threads_worth_using < 2 and (seconds := contest.least_seconds) > _SECONDS_WORTH_THREADS:
            # The price has guessed far too few trips for some loop.
            cycles = seconds * CYCLES_PER_SECOND / self.grid.count("items")
            self._fill(code, code.entry, compiled._replace(cycles=cycles))

    def _as_large(self, arguments: Sequence[Plain]) -> Contest | None:
        """A few work-items may have long loops. Their code knows nothing of the range, and may run no vector at all."""
        proved_long.add(key := self.runner.launch_key(self.grid))
        try:
            return self._contest(*self.runner.specialise(self.grid, arguments))
        except (CompileError, TargetError):
            proved_long.discard(key)
            return None

    def _contest(self, assumptions: Assumptions, compiled: Compiled) -> Contest:
        if assumptions not in self.contests:
            favourite = self.runner.recipe._replace(assumptions=assumptions)
            self.contests[assumptions] = Contest(self.runner, favourite, compiled, self.grid.count("items"))
        return self.contests[assumptions]

    def _code(self, recipe: Recipe, compiled: Compiled) -> Any:
        if recipe not in self.codes:
            code, promised = Code.allocate()[0], self.runner.describe(recipe.assumptions.promises)
            self._fill(code, self.runner.load(recipe, compiled), compiled)
            code.promises, code.promise_count = ctypes.addressof(promised), len(promised)
            self.codes.setdefault(recipe, (code, promised))
        return self.codes[recipe][0]

    def _fill(self, code: Any, entry: int, compiled: Compiled) -> None:
        items = math.prod(self.grid.local_size) if compiled.unit == "groups" else 1
        work, count = max(compiled.cycles, _LEAST_CYCLES) * items, self.grid.count(compiled.unit)
        code.threads_worth_using = worth_using = min(int(work * count / _CYCLES_PER_THREAD), self.runner.most_threads)
        granule = _granule(self.grid, compiled, work, self.runner.even_share(self.grid) if worth_using > 1 else 0)
        code.entry, code.granule, code.scratch_bytes = entry, granule, compiled.scratch_bytes
        code.unit_items = items
        code.counted_word = abi.HEADER["num_groups" if compiled.unit == "groups" else "global_size"]
        code.largest_chunk = max(int(_CYCLES_BETWEEN_SIGNALS / work) // granule, 1) * granule

    def _report(self, record: bytes) -> None:
        entry, site, detail, extent, *work_item = struct.unpack(f"{1 + abi.FAULT_WORDS}q", record)
        raise Fault(self.runner.by_entry[entry].sites[site], detail, extent, tuple(work_item)).error(self.grid.work_dim)
