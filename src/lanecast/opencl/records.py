"""The library's data. `library.module` fills it in, and `host.connect` adds Python's functions."""

from ..runtime.cpu.native.words import Record

# What an entry does when Python cannot answer, as while a program ends.
FAILS, FAILS_TO_CREATE, GIVES_NULL, SUCCEEDS, SUCCEEDS_WITH_EVENT = range(5)


class Entry(Record):
    """A function of the API that Python implements."""

    function: int
    word_count: int
    without_python: int


class Answer(Record):
    """What `clGetPlatformInfo` or `clGetDeviceInfo` says to one query. A query of 0 ends a list of these."""

    query: int
    size: int
    data: int


class Import(Record):
    """A function of CPython, and the word that holds its address once it is known. A name of 0 ends a list."""

    name: int
    slot: int


class Library(Record):
    # A handle is the address of a word that holds the dispatch table's address.
    platform: int
    device: int
    spare_event: int

    device_type: int
    platform_answers: int
    device_answers: int
    entries: int
    imports: int

    # Strings.
    name: int
    python_version: int
    python_executable: int
    python_library: int
    bootstrap: int

    # Facts about the machine, which some answers point to.
    compute_units: int
    memory_bytes: int
    largest_allocation: int

    has_complained: int
    has_looked_for_python: int
    has_loaded_python: int
    is_embedded: int
    has_python: int
    is_connected: int
    thread_key: int
