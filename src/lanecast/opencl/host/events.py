"""Events. Waiting threads, waiting queues and the client's callbacks are all observers of an event's status."""

import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated

from .. import constants as cl
from ..values import uint, ulong
from . import client
from .contexts import Context
from .entries import Int, Query, UInt, as_uint, cleaning_entry, counted, entry
from .objects import Failure, Handled, Handles, Object, lock, require

if TYPE_CHECKING:
    from .queues import Queue

_STAGES_TIMED = {
    cl.PROFILING_COMMAND_QUEUED: cl.QUEUED,
    cl.PROFILING_COMMAND_SUBMIT: cl.SUBMITTED,
    cl.PROFILING_COMMAND_START: cl.RUNNING,
    cl.PROFILING_COMMAND_END: cl.COMPLETE,
    cl.PROFILING_COMMAND_COMPLETE: cl.COMPLETE,
}


class Event(Handled):
    """A status only falls: from `QUEUED` to `COMPLETE`, which is 0, or below that to an error code."""

    handles = Handles(cl.INVALID_EVENT)
    context: Context
    queue: "Queue | None" = None
    kind = cl.COMMAND_USER
    status = cl.SUBMITTED
    times: dict[int, int] | None = None  # When each status was reached, if the queue profiles.
    observers: list[tuple[int, Callable[[], object]]] | None = None

    def when(self, status: int, observer: Callable[[], object]) -> None:
        """Call a function once the event has come that far, which may be now."""
        with lock:
            self.observers = self.observers or []
            self.observers.append((status, observer))
        if self.status <= status:
            self.notify()

    def notify(self) -> None:
        with lock:
            status, observers = self.status, self.observers or []
            self.observers = [pair for pair in observers if pair[0] < status]
        for awaited, observer in observers:
            if awaited >= status:
                observer()

    def wait(self) -> None:
        if self.status > cl.COMPLETE:
            done = threading.Event()
            self.when(cl.COMPLETE, done.set)
            done.wait()

    def status_for_client(self) -> int:
        if self.status < cl.COMPLETE and self.queue:
            self.queue.has_unreported_fault = False
        return self.status


class UserEvent(Event, Object):
    def __init__(self, context: Context) -> None:
        self.context = context


# The events that a command waits for, and where its own goes if the client wants it.
Links = tuple[Sequence[Event], int]


def _links(count: int, address: int, result: int) -> Links:
    if not (address or as_uint(count)):
        return (), result
    require(address and as_uint(count), cl.INVALID_EVENT_WAIT_LIST)
    try:
        return Event.find_all(address, as_uint(count)), result
    except Failure:
        raise Failure(cl.INVALID_EVENT_WAIT_LIST) from None


Linked = Annotated[Links, _links]


def check_succeeded(events: Sequence[Event]) -> None:
    statuses = [event.status_for_client() for event in events]
    if any(statuses):
        raise Failure(cl.EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)


counted("Event", Event)


@entry
def clCreateUserEvent(context: Context) -> Event:
    return UserEvent(context)


@entry
def clSetUserEventStatus(event: Event, status: Int) -> None:
    require(event.kind == cl.COMMAND_USER, cl.INVALID_EVENT)
    require(status <= cl.COMPLETE)
    with lock:
        require(event.status == cl.SUBMITTED, cl.INVALID_OPERATION)
        event.status = status
    event.notify()


@cleaning_entry
def clWaitForEvents(count: UInt, address: int) -> None:
    require(count and address)
    events = Event.find_all(address, count)
    events[0].context.check_owns(*events)
    for event in events:
        event.wait()
    check_succeeded(events)
    for event in events:
        if event.queue:
            event.queue.report_fault()


@entry
def clSetEventCallback(event: Event, status: Int, function: int, data: int) -> None:
    require(function and status in (cl.SUBMITTED, cl.RUNNING, cl.COMPLETE))
    event.when(status, lambda: client.call(function, event.handle, as_uint(min(event.status, 0) or status), data))


@entry
def clGetEventInfo(event: Event, reply: Query) -> None:
    if reply.query == cl.EVENT_COMMAND_EXECUTION_STATUS:
        return reply.give(uint(event.status_for_client()))
    reply.choose(
        {
            cl.EVENT_COMMAND_QUEUE: ulong(event.queue.handle if event.queue else 0),
            cl.EVENT_CONTEXT: ulong(event.context.handle),
            cl.EVENT_COMMAND_TYPE: uint(event.kind),
            cl.EVENT_REFERENCE_COUNT: uint(event.references),
        }
    )


@entry
def clGetEventProfilingInfo(event: Event, reply: Query) -> None:
    require(reply.query in _STAGES_TIMED)
    if event.times is None or event.status != cl.COMPLETE:
        raise Failure(cl.PROFILING_INFO_NOT_AVAILABLE)
    reply.give(ulong(event.times[_STAGES_TIMED[reply.query]]))
