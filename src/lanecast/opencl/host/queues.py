"""Command queues. They have no threads of their own.

A command runs at once, in the thread that enqueues it. If it must wait for an event or for its turn, it joins the
queue's backlog, and the thread that ends the wait runs it.
"""

import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from ...diagnostics import Error
from .. import constants as cl
from ..facts import QUEUE_PROPERTIES
from ..values import uint, ulong
from . import client
from .contexts import Context, InContext
from .entries import Device, Properties, Query, UInt, cleaning_entry, counted, entry, named
from .events import Event, Linked, Links, check_succeeded
from .objects import Failure, Handles, Interrupted, Object, library, lock, require

_KNOWN_PROPERTIES = QUEUE_PROPERTIES | cl.QUEUE_ON_DEVICE | cl.QUEUE_ON_DEVICE_DEFAULT


def _check_flags(flags: int) -> None:
    require(not flags & ~_KNOWN_PROPERTIES)
    require(not flags & ~QUEUE_PROPERTIES, cl.INVALID_QUEUE_PROPERTIES)


def nothing() -> None:
    """The action of a command that only takes its place in the order."""


# A function and its arguments, and then anything that must stay alive until it has run.
Action = tuple[Callable[..., object], Any, object]
NO_ACTION: Action = nothing, (), None


class Command(Event):
    """One that has already run calls nobody back later, so its handle need not outlast the client's references."""

    queue: "Queue"

    def __init__(self, queue: "Queue", kind: int, status: int, start: int) -> None:
        """`start` is the time, or 0 if the queue does not profile."""
        self.context, self.queue, self.kind, self.status = queue.context, queue, kind, status
        if start:
            self.times = dict.fromkeys((cl.QUEUED, cl.SUBMITTED, cl.RUNNING), start) | {status: time.monotonic_ns()}


class Deferred(Command, Object):
    """A command in a backlog. It fails if an event that it `awaited` has, but not if an earlier command has."""

    def __init__(self, queue: "Queue", kind: int, action: Action, awaited: Sequence[Event]) -> None:
        super().__init__(queue, kind, cl.QUEUED, queue.profiles and time.monotonic_ns())
        self.action, self.awaited, self.obstacles = action, awaited, 0

    def run_after(self, events: Sequence[Event]) -> None:
        self.obstacles = 1 + len(events)
        for event in events:
            event.when(cl.COMPLETE, self._pass_obstacle)
        self._pass_obstacle()

    def _pass_obstacle(self) -> None:
        with lock:
            self.obstacles -= 1
            if self.obstacles:
                return
        self.queue.ready.append(self)
        self.queue.advance()

    def _reach(self, status: int) -> None:
        if self.times:
            self.times[status] = time.monotonic_ns()
        self.status = status
        if status <= cl.COMPLETE:
            self.queue.forget(self)
        self.notify()

    def run(self) -> None:
        status = cl.OUT_OF_RESOURCES
        try:
            if any(event.status for event in self.awaited):
                status = cl.EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST
            else:
                self._reach(cl.SUBMITTED)
                self._reach(cl.RUNNING)
                status = self.queue.perform(self.action)
        finally:
            self.action, self.awaited = NO_ACTION, ()
            self._reach(status)


class Queue(InContext):
    handles = Handles(cl.INVALID_COMMAND_QUEUE)

    def __init__(self, context: Context, flags: int, properties: list[int]) -> None:
        self.context, self.properties = context, properties
        self.set_flags(flags)
        self.turn = threading.Lock()  # Held by the thread that is running one of the queue's commands.
        self.backlog: set[Deferred] = set()
        self.ready: deque[Deferred] = deque()  # Those of the backlog that wait only for the turn.
        self.fence: Deferred | None = None  # The one that all later commands must follow.
        self.has_unreported_fault = False

    def set_flags(self, flags: int) -> None:
        _check_flags(flags)
        self.flags, self.profiles = flags, flags & cl.QUEUE_PROFILING_ENABLE

    def enqueue(self, kind: int, action: Action, links: Links, blocks: int = False) -> None:
        awaited, result = links
        if awaited:
            self.context.check_owns(*awaited)
        if self.backlog or (awaited and any(event.status for event in awaited)) or not self.turn.acquire(False):
            return self._defer(kind, action, links, blocks)
        try:
            start = self.profiles and time.monotonic_ns()
            status = self.perform(action)
            command = Command(self, kind, status, start) if result else None
        except (KeyboardInterrupt, SystemExit) as signal:
            client.write_word(result, result and Command(self, kind, cl.OUT_OF_RESOURCES, 0).publish())
            raise Interrupted from signal
        finally:
            self.turn.release()
            if self.ready:
                self.advance()
        if blocks:
            self.report_fault()
        if command:
            client.write_word(result, command.publish())

    def _defer(self, kind: int, action: Action, links: Links, blocks: int) -> None:
        awaited, result = links
        command = Deferred(self, kind, action, awaited)
        is_in_order = not self.flags & cl.QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE
        follows_all = kind in (cl.COMMAND_MARKER, cl.COMMAND_BARRIER) and not (awaited or is_in_order)
        with lock:
            earlier = list(self.backlog) if follows_all else [self.fence] if self.fence else []
            self.backlog.add(command)
            if is_in_order or kind == cl.COMMAND_BARRIER:
                self.fence = command
        command.run_after([*earlier, *awaited])
        if blocks:
            command.wait()
            check_succeeded(awaited)
            self.report_fault()
        if result:
            client.write_word(result, command.publish())

    def forget(self, command: Deferred) -> None:
        with lock:
            self.backlog.remove(command)
            if self.fence is command:
                self.fence = None

    def advance(self) -> None:
        """Run all that is ready. If another thread has the turn, it does so once it has given that up."""
        while self.ready and self.turn.acquire(False):
            try:
                if self.ready:
                    self.ready.popleft().run()
            finally:
                self.turn.release()

    def perform(self, action: Action) -> int:
        """Return the command's status."""
        try:
            action[0](*action[1])
        except Exception as problem:
            self.has_unreported_fault = True
            self.context.report(str(problem) if isinstance(problem, Error) else traceback.format_exc())
            return cl.OUT_OF_RESOURCES
        return cl.COMPLETE

    def report_fault(self) -> None:
        """A client that never looks at a failed command's event hears of it when it next waits for the queue.

        The code is not the event's own, which PyOpenCL would take for a lack of memory, and silently try again.
        """
        if self.has_unreported_fault:
            self.has_unreported_fault = False
            raise Failure(cl.EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST)


counted("CommandQueue", Queue)


@entry
def clCreateCommandQueue(context: Context, device: Device, flags: int) -> Queue:
    return Queue(context, flags, [])


@entry
def clCreateCommandQueueWithProperties(context: Context, device: Device, properties: Properties) -> Queue:
    values = named(properties, (cl.QUEUE_PROPERTIES, cl.QUEUE_SIZE), cl.INVALID_VALUE)
    queue = Queue(context, values.get(cl.QUEUE_PROPERTIES, 0), properties)
    require(cl.QUEUE_SIZE not in values)
    return queue


@entry
def clGetCommandQueueInfo(queue: Queue, reply: Query) -> None:
    require(reply.query != cl.QUEUE_SIZE, cl.INVALID_COMMAND_QUEUE)
    reply.choose(
        {
            cl.QUEUE_CONTEXT: ulong(queue.context.handle),
            cl.QUEUE_DEVICE: ulong(library.device),
            cl.QUEUE_REFERENCE_COUNT: uint(queue.references),
            cl.QUEUE_PROPERTIES: ulong(queue.flags),
            cl.QUEUE_PROPERTIES_ARRAY: ulong(*queue.properties),
            cl.QUEUE_DEVICE_DEFAULT: ulong(0),
        }
    )


@cleaning_entry
def clFlush(queue: Queue) -> None:
    queue.advance()


@cleaning_entry
def clFinish(queue: Queue) -> None:
    if queue.backlog:
        queue.advance()
        for command in queue.backlog.copy():
            command.wait()
    if queue.has_unreported_fault:
        queue.report_fault()


@entry
def clSetCommandQueueProperty(queue: Queue, flags: int, enables: UInt, old_flags: int) -> None:
    """Only OpenCL 1.0 has this. There, a change of order first waits for all earlier commands."""
    _check_flags(flags)
    changed = queue.flags | flags if enables else queue.flags & ~flags
    if (changed ^ queue.flags) & cl.QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE:
        clFinish(queue)
    client.write_word(old_flags, queue.flags)
    queue.set_flags(changed)


@entry
def clEnqueueMarkerWithWaitList(queue: Queue, links: Linked) -> None:
    queue.enqueue(cl.COMMAND_MARKER, NO_ACTION, links)


@entry
def clEnqueueBarrierWithWaitList(queue: Queue, links: Linked) -> None:
    queue.enqueue(cl.COMMAND_BARRIER, NO_ACTION, links)


@entry
def clEnqueueMarker(queue: Queue, event: int) -> None:
    require(event)
    clEnqueueMarkerWithWaitList(queue, ((), event))


@entry
def clEnqueueBarrier(queue: Queue) -> None:
    clEnqueueBarrierWithWaitList(queue, ((), 0))


@entry
def clEnqueueWaitForEvents(queue: Queue, count: UInt, address: int) -> None:
    require(count and address)
    clEnqueueBarrierWithWaitList(queue, (Event.find_all(address, count), 0))
