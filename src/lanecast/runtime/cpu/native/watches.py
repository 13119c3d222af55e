"""Checks that the constants of a Python function are as they were when it was compiled. Native code: see `words`."""

from .c_api import PyErr_Occurred, PyObject_Vectorcall, PyTuple_GetItem, PyTuple_Size
from .views import is_same

WATCHES, IF_SO, OTHERWISE = range(3)  # The tuple that the builtin is bound to.


def all_hold(watches: int) -> int:
    """Each of a tuple of pairs has a function, and the very object that it must give. One may raise an exception."""
    for index in range(PyTuple_Size(watches)):
        watch = PyTuple_GetItem(watches, index)
        if not is_same(PyObject_Vectorcall(PyTuple_GetItem(watch, 0), 0, 0, 0), PyTuple_GetItem(watch, 1)):
            return 0
    return 1


def call_if_unchanged(bound: int, arguments: int, count: int, keywords: int) -> int:
    if all_hold(PyTuple_GetItem(bound, WATCHES)):
        return PyObject_Vectorcall(PyTuple_GetItem(bound, IF_SO), arguments, count, keywords)
    if PyErr_Occurred():
        return 0
    return PyObject_Vectorcall(PyTuple_GetItem(bound, OTHERWISE), arguments, count, keywords)
