"""Checks that the constants of a Python function are as they were when it was compiled. Native code: see `words`."""

from .c_api import PyErr_Occurred, PyObject_Vectorcall
from .views import is_same, item_of, length_of

WATCHES, IF_SO, OTHERWISE = range(3)  # The tuple that the builtin is bound to.


def all_hold(watches: int) -> int:
    """Each of a tuple of pairs has a function, and the very object that it must give. One may raise an exception."""
    for index in range(length_of(watches)):
        watch = item_of(watches, index)
        if not is_same(PyObject_Vectorcall(item_of(watch, 0), 0, 0, 0), item_of(watch, 1)):
            return 0
    return 1


def call_if_unchanged(bound: int, arguments: int, count: int, keywords: int) -> int:
    if all_hold(item_of(bound, WATCHES)):
        return PyObject_Vectorcall(item_of(bound, IF_SO), arguments, count, keywords)
    if PyErr_Occurred():
        return 0
    return PyObject_Vectorcall(item_of(bound, OTHERWISE), arguments, count, keywords)
