"""Calls Python from any thread of any program, and starts it if the program has none. Native code: see `words`."""

from ...runtime.cpu.native.c_api import (
    Py_DecRef,
    PyErr_Clear,
    PyErr_Occurred,
    PyEval_RestoreThread,
    PyEval_SaveThread,
    PyLong_AsLongLong,
    PyObject_Type,
    PyObject_Vectorcall,
    free,
    malloc,
)
from ...runtime.cpu.native.words import address, compare_and_swap, peek, poke, stack
from ..constants import OUT_OF_RESOURCES
from ..records import FAILS, FAILS_TO_CREATE, SUCCEEDS_WITH_EVENT, Entry, Import, Library
from .c_api import (
    FILE_INPUT,
    READABLE,
    RTLD_DEFAULT,
    RTLD_GLOBAL,
    RTLD_NOW,
    SIGACTION_WORDS,
    SIGINT,
    Py_AddPendingCall,
    Py_GetVersion,
    Py_InitializeFromConfig,
    Py_IsInitialized,
    Py_PreInitialize,
    PyConfig_Clear,
    PyConfig_InitIsolatedConfig,
    PyConfig_SetBytesArgv,
    PyDict_GetItemString,
    PyDict_New,
    PyErr_Fetch,
    PyErr_Restore,
    PyGILState_Ensure,
    PyGILState_GetThisThreadState,
    PyGILState_Release,
    PyLong_FromUnsignedLongLong,
    PyPreConfig_InitIsolatedConfig,
    PyRun_StringFlags,
    PyThreadState_Clear,
    PyThreadState_DeleteCurrent,
    Text,
    access,
    dlerror,
    dlopen,
    dlsym,
    poke_int,
    pthread_key_create,
    pthread_once,
    pthread_setspecific,
    sigaction,
    strlen,
    strncmp,
    the_library,
    write,
)

MOST_WORDS = 16
CONFIG_WORDS = 256  # Several times what any version's `PyConfig` takes.
UTF8_MODE = 28  # The offset of that field in `PyPreConfig`.


def complain(library: Library, cause: Text, detail: Text) -> int:
    """Say once why there is no device, and return 0."""
    if compare_and_swap(address(library.has_complained), 0, 1):
        say("lanecast has no OpenCL device in this program: ")
        say(cause)
        say(detail)
        say("\n")
    return 0


def say(text: Text) -> None:
    write(2, text, strlen(text))


def import_python(library: Library) -> None:
    row = Import.at(library.imports)
    while row.name:
        function = dlsym(RTLD_DEFAULT, row.name)
        if function:
            poke(row.slot, function)
        row = Import.at(address(row), 1)
    dlerror()  # Or else the program might take a missing name for an error of its own.


def can_have_python(library: Library) -> int:
    """Return whether Python is there or could be started, without starting it."""
    # In this order, a Python that another thread is loading for us is never taken for the program's own.
    is_present = dlsym(RTLD_DEFAULT, "Py_GetVersion")
    dlerror()
    if library.has_loaded_python:
        return 1
    if is_present:
        import_python(library)
        if strncmp(Py_GetVersion(), library.python_version, strlen(library.python_version)):
            return complain(library, "it runs another Python, and lanecast is installed for ", library.python_version)
        if not Py_IsInitialized():
            return complain(library, "it has a Python of its own, which is not running", "")
    elif not library.python_library:
        return complain(library, "there is no shared library, libpython, for ", library.python_executable)
    elif access(library.python_library, READABLE):
        return complain(library, "it cannot read ", library.python_library)
    elif access(library.python_executable, READABLE):
        return complain(library, "it cannot read ", library.python_executable)
    return 1


def embed_python(library: Library) -> int:
    """Start Python so that the program keeps its locale and signals, and its environment has no say."""
    config = stack(CONFIG_WORDS)
    PyPreConfig_InitIsolatedConfig(config)
    poke_int(config + UTF8_MODE, 1)
    if Py_PreInitialize(config):
        return 0
    PyConfig_InitIsolatedConfig(config)
    if PyConfig_SetBytesArgv(config, 1, address(library.python_executable)) or Py_InitializeFromConfig(config):
        return 0
    PyConfig_Clear(config)
    library.is_embedded = 1
    pthread_key_create(address(library.thread_key), address(forget_thread))
    handler = stack(SIGACTION_WORDS)
    sigaction(SIGINT, 0, handler)
    connect(library)
    sigaction(SIGINT, handler, 0)
    PyEval_SaveThread()
    return library.is_connected


def find_python() -> None:
    library = Library.at(the_library())
    if not can_have_python(library):
        return
    if not dlsym(RTLD_DEFAULT, "Py_GetVersion"):
        library.has_loaded_python = 1
        if not dlopen(library.python_library, RTLD_NOW | RTLD_GLOBAL):
            complain(library, "", dlerror())
            return
        import_python(library)
    if Py_IsInitialized() or embed_python(library):
        library.has_python = 1
    else:
        complain(library, "it could not start lanecast in ", library.python_executable)


def connect(library: Library) -> None:
    """Have Python fill in the entries. Several threads may do so at once, to the same effect."""
    scope = PyDict_New()
    result = PyRun_StringFlags(library.bootstrap, FILE_INPUT, scope, scope, 0)
    if result:
        Py_DecRef(result)
        words = stack(2)
        poke(words, address(library))
        poke(words + 8, library.is_embedded)
        if not call_with_words(PyDict_GetItemString(scope, "connect"), words, 2, -1):
            library.is_connected = 1
    PyErr_Clear()
    Py_DecRef(scope)


def remember_thread(library: Library) -> None:
    """Making a thread's state costs ten times a call, so it is kept until the thread ends.

    That end needs the GIL. In a program with its own Python, a thread that holds the GIL might be waiting for it.
    """
    if library.is_embedded and not PyGILState_GetThisThreadState():
        PyGILState_Ensure()
        pthread_setspecific(library.thread_key, PyEval_SaveThread())


def forget_thread(state: int) -> None:
    PyEval_RestoreThread(state)
    PyThreadState_Clear(state)
    PyThreadState_DeleteCurrent()


def call_with_words(function: int, words: int, count: int, failure: int) -> int:
    """A signal's exception, such as Ctrl-C, is raised again in the program once the call is over.

    The function returns that exception if it has succeeded all the same, and else lets it escape.
    """
    arguments = stack(MOST_WORDS)
    for index in range(count):
        poke(arguments + 8 * index, PyLong_FromUnsignedLongLong(peek(words + 8 * index)))
    result = PyObject_Vectorcall(function, arguments, count, 0)
    for index in range(count):
        Py_DecRef(peek(arguments + 8 * index))
    if result:
        word = PyLong_AsLongLong(result)
        if word != -1 or not PyErr_Occurred():
            Py_DecRef(result)
            return word
        PyErr_Clear()
        PyErr_Restore(PyObject_Type(result), result, 0)
        failure = 0
    exception = malloc(24)
    if exception:
        PyErr_Fetch(exception, exception + 8, exception + 16)
        Py_AddPendingCall(address(raise_again), exception)
    return failure


def raise_again(exception: int) -> int:
    PyErr_Restore(peek(exception), peek(exception + 8), peek(exception + 16))
    free(exception)
    return -1


def call_python(entry: Entry, words: int) -> int:
    """Each function of the API that Python implements comes here, with its arguments as words."""
    library = Library.at(the_library())
    last = peek(words + 8 * max(entry.word_count - 1, 0))
    result = 0
    if entry.without_python == FAILS:
        result = OUT_OF_RESOURCES
    elif entry.without_python == FAILS_TO_CREATE and last:
        poke_int(last, OUT_OF_RESOURCES)
    if not library.has_python:
        pthread_once(address(library.has_looked_for_python), address(find_python))
    if not library.has_python or not Py_IsInitialized():
        if entry.without_python == SUCCEEDS_WITH_EVENT and last:
            poke(last, library.spare_event)
        return result
    remember_thread(library)
    state = PyGILState_Ensure()
    pending = stack(3)  # Programs release objects while an exception of their own is on its way.
    PyErr_Fetch(pending, pending + 8, pending + 16)
    if not library.is_connected:
        connect(library)
    if library.is_connected:
        result = call_with_words(entry.function, words, entry.word_count, result)
    PyErr_Restore(peek(pending), peek(pending + 8), peek(pending + 16))
    PyGILState_Release(state)
    return result
