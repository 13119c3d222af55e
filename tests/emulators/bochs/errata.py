"""Instructions that Bochs 3.0 runs otherwise than Intel's manual says. Each is replaced by an equivalent.

An EVEX instruction is the byte 0x62, three bytes of fields, the opcode, the ModRM byte, and what that asks for.
"""

import re
import struct

_JUMP = struct.Struct("<Bi")


def _pattern(text, *choices):
    """Each `%s` stands for one byte, out of a choice."""
    return re.compile(text % tuple(b"[%s]" % re.escape(bytes(choice)) for choice in choices), re.DOTALL)


_INSERT_BYTE = _pattern(
    rb"\x62%s%s[\x00\x08]\x20(%s.|[\x40-\x7f]).[\x00-\x0f]", range(3, 256, 16), range(5, 128, 8), range(0x44, 0x80, 8)
)
_GATHER_BY_HIGH_REGISTER = _pattern(
    rb"\x62%s[\x7d\xfd][\x01-\x07\x21-\x27\x41-\x47][\x90-\x93](%s(%s....|.)|%s..|%s.....)",
    range(2, 256, 16),
    *(range(0x04, 0x40, 8), range(5, 256, 8), range(0x44, 0x80, 8), range(0x84, 0xC0, 8)),
)
_SHIFT_MASK_BY_15 = re.compile(rb"\xc4\xe3\xf9[\x30\x32][\xc0-\xff]\x0f")
_DUPLICATE_FROM_MEMORY = _pattern(rb"\x62%s\xff[\x08-\x0f\x88-\x8f]\x12(?=[\x00-\xbf])", range(1, 256, 16))


def _as_broadcast(found):
    """`vmovddup` of 128 bits reads eight bytes, but Bochs reads 16. `vpbroadcastq` is the same, and as long."""
    return bytes([0x62, found[0][1] + 1, 0xFD, found[0][3], 0x59])


def _in_two_steps(code):
    """`kshiftlw` and `kshiftrw` give zero for a count over 15, but in Bochs for 15 too."""
    result = code[4] >> 3 & 7
    return code[:5] + bytes([14]) + code[:4] + bytes([0xC0 | result << 3 | result, 1])


def _with_long_displacement(code):
    """In `vpinsrb` a displacement of one byte counts bytes, but Bochs doubles it. One of four is never scaled."""
    displacement = struct.pack("<i", *struct.unpack("b", code[-2:-1]))
    return code[:5] + bytes([code[5] + 0x40]) + code[6:-2] + displacement + code[-1:]


def _xor(a, b):
    """Return `vpxord zmm{a}, zmm{a}, zmm{b}`. The prefix holds the registers' high bits, inverted."""
    high_bits = (a & 8) << 4 | (b & 24) << 2 | a & 16
    return bytes([0x62, 0xF1 ^ high_bits, 0x7D ^ (a & 15) << 3, 0x48 ^ (a & 16) >> 1, 0xEF, 0xC0 | a % 8 << 3 | b % 8])


def _with_low_indices(code):
    """Bochs refuses a gather whose indices are in registers 16 to 31, so they change places with the one 16 below."""
    low = (~code[1] & 0x40) >> 3 | code[6] >> 3 & 7
    result = (~code[1] & 0x80) >> 4 | ~code[1] & 16 | code[5] >> 3 & 7
    swap = _xor(low, low + 16) + _xor(low + 16, low) + _xor(low, low + 16)
    return swap + bytes([0x62, code[1] ^ 16 * (result == low), code[2], code[3] | 8]) + code[4:] + swap


def _jump(source, destination):
    return _JUMP.pack(0xE9, destination - source - _JUMP.size)


def avoid(program):
    result = bytearray(_DUPLICATE_FROM_MEMORY.sub(_as_broadcast, program))
    for pattern, rewrite in (
        (_SHIFT_MASK_BY_15, _in_two_steps),
        (_INSERT_BYTE, _with_long_displacement),
        (_GATHER_BY_HIGH_REGISTER, _with_low_indices),
    ):
        for found in pattern.finditer(program):
            result[found.start() : found.start() + _JUMP.size] = _jump(found.start(), len(result))
            result += rewrite(found[0])
            result += _jump(len(result), found.end())
    return bytes(result)
