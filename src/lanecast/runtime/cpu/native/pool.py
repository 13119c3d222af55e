"""The thread pool. Native code: see `words`.

The caller works too, and waits only for the workers that joined, so a sleeping or forked-away worker costs nothing.
Each thread starts on its own share of the range, which keeps data in its cache from launch to launch, and then
takes chunks from the others' shares.
"""

from ....llvm.abi import FAULT_WORDS, FAULTED, MISSED_WORD, SCRATCH_ALIGNMENT
from .c_api import (
    PyErr_CheckSignals,
    PyEval_RestoreThread,
    PyEval_SaveThread,
    PyThread_acquire_lock_timed,
    PyThread_allocate_lock,
    PyThread_release_lock,
    PyThread_start_new_thread,
    clock,
    free,
    malloc,
    memcpy,
)
from .placement import Placement, leave_callers_cpu, note_callers_cpu
from .words import (
    Record,
    address,
    atomic_add,
    call_pointer,
    compare_and_swap,
    load_float_mode,
    pause,
    peek,
    poke,
    save_float_mode,
    stack,
)

MOST_THREADS = 256
CLOSED = 1 << 32
LINE = 128  # Bytes between words that different threads write.
SPINS = 3000
NAP_MICROSECONDS = 50
SCRATCH_ON_STACK_WORDS = 2048
CHUNKS_PER_THREAD = 8
RUNNING, FAULT, INTERRUPTED, NO_MEMORY = range(4)


class Pool(Record):
    threads: int
    started: int
    is_taken: int
    generation: int
    gate: int  # The workers inside the job, plus CLOSED while there is none.
    job: int
    workers: int
    shares: int
    nap: int
    placement: int
    ticks_between_signals: int
    float_control: int
    exact_floats: int


class Worker(Record):
    pool: int
    index: int
    is_asleep: int
    bed: int


class Job(Record):
    pool: int
    entry: int
    block: int
    count: int
    granule: int
    largest_chunk: int
    scratch_bytes: int
    threads: int
    chunk: int
    share: int
    shares: int
    state: int
    fault: int
    python_thread: int
    last_signals: int
    missed: int  # The work-items whose rows had no interior.


class Status(Record):
    site: int
    detail: int
    extent: int
    x: int
    y: int
    z: int
    poll: int
    job: int
    is_caller: int


def look_for_signals(job: Job) -> None:
    """Taking the GIL is slow when another Python thread is busy, so it is done only now and then."""
    pool = Pool.at(job.pool)
    now = clock()
    if job.last_signals == -1:
        job.last_signals = now
    if job.state != INTERRUPTED and (now - job.last_signals) & 0xFFFFFFFF >= pool.ticks_between_signals:
        PyEval_RestoreThread(job.python_thread)
        if PyErr_CheckSignals():
            job.state = INTERRUPTED
        job.python_thread = PyEval_SaveThread()
        job.last_signals = clock()


def poll(status: Status) -> int:
    job = Job.at(status.job)
    if status.is_caller:
        look_for_signals(job)
    return job.state


def run_chunks(job: Job, index: int, scratch: int) -> None:
    status = Status.at(stack(9))
    status.poll = address(poll)
    status.job = address(job)
    status.is_caller = 1 - min(index, 1)
    missed = address(status) + 8 * MISSED_WORD
    poke(missed, 0)
    for turn in range(job.threads):
        owner = (index + turn) % job.threads
        end = min((owner + 1) * job.share, job.count)
        while job.state == RUNNING and peek(job.shares + LINE * owner) < end:
            begin = atomic_add(job.shares + LINE * owner, job.chunk)
            if begin >= end:
                break
            outcome = call_pointer(job.entry, job.block, begin, min(begin + job.chunk, end), scratch, address(status))
            if outcome == FAULTED and compare_and_swap(address(job.state), RUNNING, FAULT):
                memcpy(job.fault, address(status), 8 * FAULT_WORDS)
            if job.chunk == job.largest_chunk:
                poll(status)
    if peek(missed):
        atomic_add(address(job.missed), peek(missed))


def enter_exact_floats(pool: Pool, saved: int) -> None:
    """Another library may have made this thread flush denormals or round otherwise. `saved` is a word for its mode."""
    save_float_mode(saved)
    if peek(saved) & pool.float_control != pool.exact_floats:
        load_float_mode(address(pool.exact_floats))


def leave_exact_floats(pool: Pool, saved: int) -> None:
    if peek(saved) & pool.float_control != pool.exact_floats:
        load_float_mode(saved)


def work(job: Job, index: int) -> None:
    saved = stack(1)
    enter_exact_floats(Pool.at(job.pool), saved)
    work_with_scratch(job, index)
    leave_exact_floats(Pool.at(job.pool), saved)


def work_with_scratch(job: Job, index: int) -> None:
    if job.scratch_bytes <= 8 * SCRATCH_ON_STACK_WORDS:
        run_chunks(job, index, stack(SCRATCH_ON_STACK_WORDS))
        return
    memory = malloc(job.scratch_bytes + SCRATCH_ALIGNMENT)
    if memory:
        run_chunks(job, index, (memory + SCRATCH_ALIGNMENT - 1) & -SCRATCH_ALIGNMENT)
        free(memory)
    elif index == 0:
        compare_and_swap(address(job.state), RUNNING, NO_MEMORY)


def serve(worker: Worker) -> None:
    pool = Pool.at(worker.pool)
    while True:
        seen = pool.generation
        if atomic_add(address(pool.gate), 1) < CLOSED:
            job = Job.at(pool.job)
            if worker.index < job.threads:
                work(job, worker.index)
        atomic_add(address(pool.gate), -1)
        for _ in range(SPINS):
            if pool.generation != seen or worker.index >= pool.threads:
                break
            pause()
        if pool.generation == seen or worker.index >= pool.threads:
            atomic_add(address(worker.is_asleep), 1)
            # Whoever clears the flag decides: if a caller did, it also releases the lock.
            is_needed = min(atomic_add(address(pool.generation), 0) - seen, max(pool.threads - worker.index, 0))
            if not is_needed or not compare_and_swap(address(worker.is_asleep), 1, 0):
                PyThread_acquire_lock_timed(worker.bed, -1, 0)
                leave_callers_cpu(Placement.at(pool.placement))


def taken_lock() -> int:
    lock = PyThread_allocate_lock()
    if lock:
        PyThread_acquire_lock_timed(lock, 0, 0)
    return lock


def start_workers(pool: Pool) -> None:
    if not pool.nap:
        pool.nap = taken_lock()
    while pool.nap and pool.started + 1 < pool.threads:
        worker = Worker.at(pool.workers, pool.started)
        worker.pool = address(pool)
        worker.index = pool.started + 1
        worker.is_asleep = 0
        worker.bed = taken_lock()
        if not worker.bed or PyThread_start_new_thread(address(serve), address(worker)) == -1:
            pool.threads = pool.started + 1
            return
        pool.started += 1


def divide(job: Job, threads: int, chunks: int) -> None:
    granules = (job.count + job.granule - 1) // job.granule
    job.threads = min(threads, granules)
    job.share = (granules + job.threads - 1) // job.threads * job.granule
    job.chunk = min((job.share // job.granule + chunks - 1) // chunks * job.granule, job.largest_chunk)
    for owner in range(job.threads):
        poke(job.shares + LINE * owner, owner * job.share)


def share_out(job: Job) -> None:
    pool = Pool.at(job.pool)
    job.shares = pool.shares
    divide(job, min(pool.threads, pool.started + 1), CHUNKS_PER_THREAD)
    pool.job = address(job)
    note_callers_cpu(Placement.at(pool.placement))
    atomic_add(address(pool.gate), -CLOSED)
    atomic_add(address(pool.generation), 1)
    for index in range(job.threads - 1):
        worker = Worker.at(pool.workers, index)
        if compare_and_swap(address(worker.is_asleep), 1, 0):
            PyThread_release_lock(worker.bed)
    work(job, 0)
    atomic_add(address(pool.gate), CLOSED)
    spins = 0
    while pool.gate != CLOSED:
        spins += 1
        pause()
        if spins > 8 * SPINS:
            PyThread_acquire_lock_timed(pool.nap, NAP_MICROSECONDS, 0)
            look_for_signals(job)


def run(job: Job, threads_worth_using: int) -> None:
    """Called with the GIL. If another launch has the pool, this one runs on its own thread."""
    pool = Pool.at(job.pool)
    job.state = RUNNING
    job.last_signals = -1
    job.missed = 0
    if min(threads_worth_using, pool.threads) > 1 and compare_and_swap(address(pool.is_taken), 0, 1):
        start_workers(pool)
        job.python_thread = PyEval_SaveThread()
        share_out(job)
        pool.is_taken = 0
    else:
        job.python_thread = PyEval_SaveThread()
        job.shares = stack(1)
        divide(job, 1, 1)
        work(job, 0)
    PyEval_RestoreThread(job.python_thread)
