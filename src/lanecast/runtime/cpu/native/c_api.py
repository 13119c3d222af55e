"""The C functions that native code calls: the C library's, and CPython's."""

from .words import Double, Int32, Record

EQUAL = 2
STRIDES, FORMAT, WRITABLE = 0x18, 0x04, 0x01


class PyBuffer(Record):
    buf: int
    obj: int
    len: int
    itemsize: int
    readonly_and_ndim: int
    format: int
    shape: int
    strides: int
    suboffsets: int
    internal: int


def malloc(size: int) -> int:
    """Memory, or 0."""


def free(memory: int) -> None:
    """Give memory back."""


def memcpy(to: int, source: int, size: int) -> int:
    """Copy bytes."""


def strcmp(first: object, second: object) -> Int32:
    """0 if two texts are equal."""


def clock() -> Int32:
    """Ticks of processor time. Only the low bits are the same on all systems."""


def PyObject_GetBuffer(thing: int, view: PyBuffer, flags: Int32) -> Int32:
    """0, or -1 with an exception."""


def PyBuffer_Release(view: PyBuffer) -> None:
    """Let go of an array."""


def PyObject_Type(thing: int) -> int:
    """A new reference to the type."""


def PyType_IsSubtype(kind: int, base: int) -> Int32:
    """1 if the type is the base or derives from it."""


def PyObject_HasAttr(thing: int, name: int) -> Int32:
    """1 or 0, and never an exception."""


def PyObject_GetAttr(thing: int, name: int) -> int:
    """A new reference, or 0 with an exception."""


def PyObject_VectorcallMethod(name: int, arguments: int, count: int, keywords: int) -> int:
    """Call a method of the first argument."""


def PyObject_Vectorcall(function: int, arguments: int, count: int, keywords: int) -> int:
    """The result, or 0 with an exception."""


def PyLong_AsLongLong(number: int) -> int:
    """The value, or -1 with an exception."""


def PyLong_AsVoidPtr(number: int) -> int:
    """The value of an address, which this reads sooner than `PyLong_AsLongLong` does."""


def PyFloat_AsDouble(number: int) -> Double:
    """The value."""


def PyBytes_FromStringAndSize(data: int, size: int) -> int:
    """New bytes."""


def PyTuple_GetItem(items: int, index: int) -> int:
    """A borrowed reference."""


def PyTuple_Size(items: int) -> int:
    """The length."""


def PyTuple_New(length: int) -> int:
    """A new tuple whose items must be filled in, or 0 with an exception."""


def PyObject_Size(items: int) -> int:
    """The length, or -1 with an exception."""


def PySequence_GetItem(items: int, index: int) -> int:
    """A new reference, or 0 with an exception."""


def PyFunction_GetCode(function: int) -> int:
    """A borrowed reference."""


def PyType_GenericAlloc(kind: int, items: int) -> int:
    """A new object, all zeros after its head."""


def PyObject_RichCompareBool(one: int, other: int, how: Int32) -> Int32:
    """1 or 0, or -1 with an exception."""


def Py_IncRef(thing: int) -> None:
    """Take a reference."""


def Py_DecRef(thing: int) -> None:
    """Drop a reference, unless it is 0."""


def PyErr_Occurred() -> int:
    """Not 0 if there is an exception."""


def PyErr_Clear() -> None:
    """Forget the exception."""


def PyErr_NoMemory() -> int:
    """Raise MemoryError, and return 0."""


def PyErr_CheckSignals() -> Int32:
    """Run signal handlers; -1 if one raised."""


def PyEval_SaveThread() -> int:
    """Release the GIL."""


def PyEval_RestoreThread(state: int) -> None:
    """Take the GIL."""


def PyThread_start_new_thread(function: int, argument: int) -> Int32:
    """-1 on failure."""


def PyThread_allocate_lock() -> int:
    """A lock, or 0."""


def PyThread_acquire_lock_timed(lock: int, microseconds: int, interruptible: Int32) -> Int32:
    """Wait for a lock; for ever if the time is -1."""


def PyThread_release_lock(lock: int) -> None:
    """Any thread may release a lock."""
