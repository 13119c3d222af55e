"""What a target's instructions cost, for the vectoriser's choice among plans. No result depends on these figures."""

from typing import NamedTuple


class Prices(NamedTuple):
    """Each price is the cycles that one instruction adds to a busy loop. Each latency is the cycles until its result.

    The defaults describe a chip that runs several instructions at once and out of order.
    """

    scalar: float = 0.25
    vector: float = 0.35
    multiply: float = 0.5
    shuffle: float = 0.5
    load: float = 0.4
    straddling: float = 0.0  # What a load adds if it does not start where a register's worth of memory does.
    store: float = 0.8
    address: float = 0.0  # What a wide access pays once, however many registers it moves.
    masked_store: float = 8.0
    divide: float = 6.0  # Of scalar integers.
    root: float = 4.0  # A square root or a division of floats, for a whole register.
    atomic: float = 20.0
    branch: float = 0.5
    mispredict: float = 16.0

    # Each of these is for one lane.
    lane_load: float = 0.6  # From an address that is at hand.
    lane_address: float = 0.4  # Taking an address out of a vector.
    lane_store: float = 1.3
    lane_gathered: float = 1.0  # By a gather instruction.
    lane_in_loop: float = 3.0  # A trip of the loop over the lanes, which is the last resort.

    float_latency: float = 3.5
    multiply_latency: float = 3.0
    load_latency: float = 5.0
    gather_latency: float = 48.0  # From a vector of addresses to the vector of what is there.
    divide_latency: float = 13.0
    overlap: float = 0.6  # The share of the time of its other units that hides behind the busiest one's.
    window: int = 96  # The instructions among which the chip finds independent work while one waits.
    longest_loop: int = 1200  # The instructions that stay decoded. A longer loop runs slower.
    registers: int = 16
    longest_vector: int = 4  # The most registers that a plan fills with its narrowest data.
    parts_at_once: int = 32  # So many of those are taken to be in use at a time.
    for_totals: int = 256  # The most registers that a loop's totals may fill.
    waiting_totals: int = 1  # A loop with fewer totals than this would wait for each dot that adds to one of them.


AVX2_PRICES = Prices(straddling=0.6, waiting_totals=8)
# Fewer ports take the widest registers, but masks are cheap.
AVX512_PRICES = Prices(
    vector=0.45,
    shuffle=0.8,
    load=0.5,
    straddling=0.5,
    store=1.0,
    masked_store=1.5,
    root=7.0,
    gather_latency=80.0,
    window=72,
    registers=32,
    waiting_totals=8,
)
# NEON chips range from two-wide and in order to eight-wide, so every instruction is priced nearly alike.
NEON_PRICES = Prices(
    scalar=0.5,
    vector=0.5,
    load=0.5,
    store=0.5,
    address=1.25,
    branch=1.0,
    mispredict=12.0,
    lane_load=1.0,
    lane_address=1.0,
    overlap=0.0,
    registers=32,
)
# HVX issues up to four instructions in a packet, in order. A single lane goes through memory.
HVX_PRICES = Prices(
    scalar=0.3,
    vector=0.4,
    multiply=0.6,
    shuffle=1.0,
    load=0.7,
    store=1.0,
    masked_store=2.0,
    divide=30.0,
    root=20.0,
    branch=1.0,
    mispredict=4.0,
    lane_load=1.5,
    lane_address=0.5,
    lane_store=1.5,
    float_latency=2.0,
    multiply_latency=2.0,
    load_latency=2.0,
    divide_latency=30.0,
    overlap=0.3,
    window=16,
    registers=32,
)
# The prices are for 128 bits. An instruction on a group of registers takes as long as one for each of them.
RVV_PRICES = NEON_PRICES._replace(
    shuffle=1.0, masked_store=1.0, lane_load=2.0, lane_address=2.0, lane_store=2.0, lane_gathered=0.75, registers=32
)
# An engine maps it to SSE or NEON, and keeps some of the registers for itself.
WASM_PRICES = Prices(scalar=0.35, address=0.35, registers=16)
# One instruction runs at a time, with no cache to speak of. Flash is small, so the length of the code counts for more.
CORTEX_M_PRICES = Prices(
    scalar=1.0,
    vector=1.0,
    multiply=1.0,
    shuffle=2.0,
    load=1.0,
    store=1.0,
    masked_store=2.0,
    divide=6.0,
    root=14.0,
    atomic=6.0,
    branch=1.0,
    mispredict=2.0,
    lane_load=2.0,
    lane_address=1.0,
    lane_store=2.0,
    lane_in_loop=8.0,
    float_latency=1.0,
    multiply_latency=1.0,
    load_latency=1.0,
    gather_latency=4.0,
    divide_latency=6.0,
    overlap=0.0,
    window=1,
    registers=12,
)
