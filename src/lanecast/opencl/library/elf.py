"""Makes a shared library of one ELF object, for x86-64 or AArch64.

It does only what the platform's library needs. Code refers to nothing outside, and data may hold the address of
anything. The file is its own image in memory: the code, and on the next page the data and the tables.
"""

import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_RELOCATION = struct.Struct("<QIIq")
_TAG = struct.Struct("<QQ")

_PAGE = 1 << 16  # The largest that AArch64 systems use.
_SHARED_OBJECT = 3
_LOAD, _DYNAMIC, _GNU_STACK = 1, 2, 0x6474E551
_EXECUTE, _WRITE, _READ = 1, 2, 4
_SYMBOL_TABLE, _RELOCATIONS, _ZEROS = 2, 4, 8
_WRITABLE, _ALLOCATED = 1, 2
_GLOBAL_FUNCTION = 0x12
_NEEDED, _HASH, _STRTAB, _SYMTAB, _RELA, _RELASZ, _RELAENT, _STRSZ, _SYMENT, _SONAME = 1, 4, 5, 6, 7, 8, 9, 10, 11, 14
_FLAGS_1, _NODELETE = 0x6FFFFFFB, 8


class _Field(NamedTuple):
    """Part of a 32-bit word: `width` bits from bit `place`, which hold a number's bits from bit `first`."""

    first: int
    width: int
    place: int


class _Kind(NamedTuple):
    """A relocation in code. Its number is the target's `distance`, the distance of its `page`, or its `address`."""

    measure: str
    fields: tuple[_Field, ...]


class _Machine(NamedTuple):
    absolute: int
    relative: int
    kinds: dict[int, _Kind]


def _in_page(scale: int) -> _Kind:
    return _Kind("address", (_Field(scale, 12 - scale, 10),))


_PC32 = _Kind("distance", (_Field(0, 32, 0),))
_BRANCH = _Kind("distance", (_Field(2, 26, 0),))
_ADRP = _Kind("page", (_Field(0, 2, 29), _Field(2, 19, 5)))
_LOW_BITS = {277: _in_page(0), 278: _in_page(0), 284: _in_page(1), 285: _in_page(2), 286: _in_page(3), 299: _in_page(4)}
_MACHINES = {
    62: _Machine(absolute=1, relative=8, kinds={2: _PC32, 4: _PC32}),
    183: _Machine(absolute=257, relative=1027, kinds={275: _ADRP, 282: _BRANCH, 283: _BRANCH, **_LOW_BITS}),
}


class _Section(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


class _Symbol(NamedTuple):
    name: str
    is_global: bool
    section: int  # 0 if it is defined elsewhere.
    value: int


class _Object:
    def __init__(self, image: bytes) -> None:
        self.image = image
        self.identity, _, self.machine, _, _, _, start, _, _, _, _, _, count, _ = _HEADER.unpack_from(image)
        self.sections = list(map(_Section._make, _SECTION.iter_unpack(image[start : start + count * _SECTION.size])))
        table = next(section for section in self.sections if section.type == _SYMBOL_TABLE)
        names = self.contents(self.sections[table.link])
        self.symbols = [
            _Symbol(names[name : names.index(0, name)].decode(), info >> 4 != 0, section, value)
            for name, info, _, section, value, _ in _SYMBOL.iter_unpack(self.contents(table))
        ]

    def contents(self, section: _Section) -> bytes:
        return bytes(section.size) if section.type == _ZEROS else self.image[section.offset :][: section.size]

    def relocations(self) -> Iterator[tuple[int, int, int, _Symbol, int]]:
        """Yield the section, the offset, the kind, the symbol and the addend of each."""
        for table in self.sections:
            if table.type == _RELOCATIONS:
                for offset, kind, symbol, addend in _RELOCATION.iter_unpack(self.contents(table)):
                    yield table.info, offset, kind, self.symbols[symbol], addend


class _Linker:
    def __init__(self, source: _Object) -> None:
        self.source, self.machine = source, _MACHINES[source.machine]
        self.output = bytearray(_HEADER.size + 4 * _SEGMENT.size)
        self.starts: dict[int, int] = {}
        self.strings = bytearray(1)
        self.dynamic_symbols = [symbol for symbol in source.symbols if symbol.is_global]

    def append(self, data: bytes, alignment: int = 8) -> int:
        """Return the address that the bytes got."""
        self.output += bytes(-len(self.output) % alignment) + data
        return len(self.output) - len(data)

    def string(self, text: str) -> int:
        self.strings += text.encode() + b"\0"
        return len(self.strings) - len(text) - 1

    def address(self, symbol: _Symbol) -> int:
        return self.starts[symbol.section] + symbol.value if symbol.section else 0

    def place_sections(self, flags: int) -> None:
        for index, section in enumerate(self.source.sections):
            if section.flags & (_ALLOCATED | _WRITABLE) == flags:
                self.starts[index] = self.append(self.source.contents(section), max(section.alignment, 1))

    def relocate(self) -> Iterator[bytes]:
        """Patch the code, and yield the relocations that are left to the loader."""
        for section, offset, kind, symbol, addend in self.source.relocations():
            place, target = self.starts[section] + offset, self.address(symbol) + addend
            if kind != self.machine.absolute:
                assert symbol.section, f"code refers to {symbol.name} directly"
                self.patch(place, self.machine.kinds[kind], target)
            elif symbol.section:
                yield _RELOCATION.pack(place, self.machine.relative, 0, target)
            else:
                yield _RELOCATION.pack(place, kind, 1 + self.dynamic_symbols.index(symbol), addend)

    def patch(self, place: int, kind: _Kind, target: int) -> None:
        number = {"address": target, "distance": target - place, "page": (target >> 12) - (place >> 12)}[kind.measure]
        (word,) = struct.unpack_from("<I", self.output, place)
        for field in kind.fields:
            word |= (number >> field.first) % (1 << field.width) << field.place
        struct.pack_into("<I", self.output, place, word)

    def dynamic_tags(self, name: str, needed: Sequence[str]) -> bytes:
        """Append the loader's tables, and return the list of them."""
        relocations, count = b"".join(self.relocate()), 1 + len(self.dynamic_symbols)
        symbols = bytes(_SYMBOL.size) + b"".join(
            _SYMBOL.pack(self.string(symbol.name), _GLOBAL_FUNCTION, 0, symbol.section, self.address(symbol), 0)
            for symbol in self.dynamic_symbols
        )
        # The hash table has one bucket, whose chain runs from the last symbol down to the first.
        hashes = struct.pack(f"<{3 + count}I", 1, count, count - 1, 0, *range(count - 1))
        tags = [(_SONAME, self.string(name)), *[(_NEEDED, self.string(library)) for library in needed]]
        tags += [(_HASH, self.append(hashes)), (_SYMTAB, self.append(symbols)), (_SYMENT, _SYMBOL.size)]
        tags += [(_STRTAB, self.append(bytes(self.strings))), (_STRSZ, len(self.strings))]
        tags += [(_RELA, self.append(relocations)), (_RELASZ, len(relocations)), (_RELAENT, _RELOCATION.size)]
        # Python and the threads' destructors keep addresses in the library, so it must never be unloaded.
        return b"".join(_TAG.pack(*tag) for tag in [*tags, (_FLAGS_1, _NODELETE), (0, 0)])


def _segment(type: int, flags: int, start: int, end: int, alignment: int) -> bytes:
    return _SEGMENT.pack(type, flags, start, start, start, end - start, end - start, alignment)


def link(image: bytes, name: str, needed: Sequence[str]) -> bytes:
    """The object's global symbols must be functions. `needed` names the libraries that define the missing ones."""
    source = _Object(image)
    linker = _Linker(source)
    linker.place_sections(_ALLOCATED)
    code_end, data_start = len(linker.output), linker.append(b"", _PAGE)
    linker.place_sections(_ALLOCATED | _WRITABLE)
    tags_start, end = linker.append(linker.dynamic_tags(name, needed)), len(linker.output)
    segments = [
        _segment(_LOAD, _READ | _EXECUTE, 0, code_end, _PAGE),
        _segment(_LOAD, _READ | _WRITE, data_start, end, _PAGE),
        _segment(_DYNAMIC, _READ | _WRITE, tags_start, end, 8),
        _segment(_GNU_STACK, _READ | _WRITE, 0, 0, 16),
    ]
    sizes = _HEADER.size, _SEGMENT.size, len(segments), _SECTION.size, 0, 0
    header = _HEADER.pack(source.identity, _SHARED_OBJECT, source.machine, 1, 0, _HEADER.size, 0, 0, *sizes)
    start = header + b"".join(segments)
    return start + linker.output[len(start) :]
