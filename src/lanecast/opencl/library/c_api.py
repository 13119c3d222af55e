"""The C functions that only the platform's library calls, and its primitives. Native code: see `words`."""

from typing import NewType

from ...runtime.cpu.native.words import Int32

# CPython returns this struct through a hidden pointer. Native code sees its first field, which is 0 on success.
PyStatus = NewType("PyStatus", int)
Text = int | str

# These are the same on x86-64 and AArch64 Linux.
RTLD_DEFAULT, RTLD_LAZY, RTLD_NOW, RTLD_NOLOAD, RTLD_GLOBAL = 0, 1, 2, 4, 0x100
PAGE_SIZE, PHYSICAL_PAGES = 30, 85
SIGINT, SIGACTION_WORDS = 2, 32
READABLE = 4
FILE_INPUT = 257

PRIMITIVES = {
    "the_library": ["ptrtoint ptr @library to i64"],
    "poke_int": ["trunc i64 {1} to i32", "inttoptr i64 {0} to ptr", "store i32 {__}, ptr {_}, align 1"],
    "poke_size": ["inttoptr i64 {0} to ptr", "store i64 {1}, ptr {_}, align 1"],
}


def the_library() -> int:
    """The address of the one `Library`."""


def poke_int(address: int, number: int) -> None:
    """Write 32 bits, at any alignment."""


def poke_size(address: int, number: int) -> None:
    """Write 64 bits, at any alignment."""


def access(path: int, mode: Int32) -> Int32:
    """0 if the file allows that use."""


def dlopen(name: int, flags: Int32) -> int:
    """A library's handle, or 0."""


def dlsym(library: int, name: Text) -> int:
    """A symbol's address, or 0."""


def dlerror() -> int:
    """Why the last of those failed, or 0."""


def pthread_once(flag: int, function: int) -> Int32:
    """Call a function once; other callers wait for it."""


def pthread_key_create(key: int, destructor: int) -> Int32:
    """The destructor gets a thread's value when the thread ends."""


def pthread_setspecific(key: Int32, value: int) -> Int32:
    """Set this thread's value."""


def sched_getaffinity(process: Int32, size: int, mask: int) -> Int32:
    """Write a bit for each CPU that the process may run on."""


def sigaction(signal: Int32, new: int, old: int) -> Int32:
    """Read or set what a signal does."""


def strncmp(a: int, b: int, size: int) -> Int32:
    """0 if they start alike."""


def strlen(text: Text) -> int:
    """The bytes before the zero."""


def sysconf(name: Int32) -> int:
    """A fact about the system."""


def write(file: Int32, data: Text, size: int) -> int:
    """Write to a file descriptor."""


def Py_GetVersion() -> int:
    """Text such as "3.11.7 (main, ...". It works before Python has started."""


def Py_IsInitialized() -> Int32:
    """0 before Python has started, and from when it begins to end."""


def PyPreConfig_InitIsolatedConfig(config: int) -> None:
    """Settings that leave the locale alone."""


def Py_PreInitialize(config: int) -> PyStatus:
    """Choose the encodings."""


def PyConfig_InitIsolatedConfig(config: int) -> None:
    """Settings that ignore the environment, and leave signals and C's streams alone."""


def PyConfig_SetBytesArgv(config: int, count: int, arguments: int) -> PyStatus:
    """The first argument is the executable, from which Python finds its environment."""


def Py_InitializeFromConfig(config: int) -> PyStatus:
    """Start Python, and keep the GIL."""


def PyConfig_Clear(config: int) -> None:
    """Free the settings' strings."""


def PyGILState_Ensure() -> Int32:
    """Take the GIL from any thread."""


def PyGILState_Release(state: Int32) -> None:
    """Undo one `PyGILState_Ensure`."""


def PyGILState_GetThisThreadState() -> int:
    """0 if Python does not know this thread."""


def PyThreadState_Clear(state: int) -> None:
    """Drop a thread's objects."""


def PyThreadState_DeleteCurrent() -> None:
    """Forget this thread, and release the GIL."""


def PyErr_Fetch(kind: int, value: int, traceback: int) -> None:
    """Move the pending exception, if there is one, to three words."""


def PyErr_Restore(kind: int, value: int, traceback: int) -> None:
    """Make it pending again."""


def Py_AddPendingCall(function: int, argument: int) -> Int32:
    """Have the main thread call a function, which may raise, between two bytecodes."""


def PyLong_FromUnsignedLongLong(number: int) -> int:
    """A new integer."""


def PyDict_New() -> int:
    """A new dictionary."""


def PyDict_GetItemString(dictionary: int, key: Text) -> int:
    """A borrowed reference."""


def PyRun_StringFlags(source: int, start: Int32, globals: int, locals: int, flags: int) -> int:
    """Run source text; 0 with an exception."""
