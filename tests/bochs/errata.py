"""The one instruction of ours that Bochs 3.0 is known to decode wrongly.

In the EVEX form of `vpinsrb`, a displacement of one byte counts bytes, but Bochs doubles it. So each such instruction
becomes a jump to the same instruction with a displacement of four bytes, which is never scaled.
"""

import re
import struct

# The prefix and the opcode; the ModRM byte without and with an index byte; the displacement; the lane.
_INSERT_BYTE = re.compile(
    rb"(\x62[%s][%s][\x00\x08]\x20)([%s].|[\x40-\x7f])(.)([\x00-\x0f])"
    % tuple(re.escape(bytes(values)) for values in (range(3, 256, 16), range(5, 128, 8), range(0x44, 0x80, 8))),
    re.DOTALL,
)
_JUMP = struct.Struct("<Bi")


def _jump(source, destination):
    return _JUMP.pack(0xE9, destination - source - _JUMP.size)


def with_long_displacements(program):
    result = bytearray(program)
    for found in _INSERT_BYTE.finditer(program):
        opcode, (modrm, *index), displacement, lane = found.groups()
        result[found.start() : found.start() + _JUMP.size] = _jump(found.start(), len(result))
        result += opcode + bytes([modrm + 0x40, *index]) + struct.pack("<i", *struct.unpack("b", displacement)) + lane
        result += _jump(len(result), found.end())
    return bytes(result)
