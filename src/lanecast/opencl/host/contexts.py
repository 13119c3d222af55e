"""Contexts, which hold the one device and say where messages go."""

import sys
import time
from typing import TYPE_CHECKING

from .. import constants as cl
from ..values import text, uint, ulong
from . import client
from .entries import Callback, Device, Devices, Notify, Properties, Query, counted, entry, named
from .objects import Failure, Handles, Object, library, require

if TYPE_CHECKING:
    from .events import Event


class Context(Object):
    handles = Handles(cl.INVALID_CONTEXT)

    def __init__(self, properties: list[int], listener: Callback) -> None:
        self.properties, self.listener = properties, listener

    def report(self, message: str) -> None:
        """Say what an error code cannot."""
        if self.listener.function:
            self.listener(text(f"lanecast: {message}"), 0, 0)
        else:
            print(f"lanecast: {message}", file=sys.stderr, flush=True)

    def check_owns(self, *things: "InContext | Event") -> None:
        for thing in things:
            if thing.context is not self:
                raise Failure(cl.INVALID_CONTEXT)


class InContext(Object):
    context: Context


counted("Context", Context)


@entry
def clCreateContext(properties: Properties, devices: Devices, listener: Notify) -> Context:
    values = named(properties, (cl.CONTEXT_PLATFORM, cl.CONTEXT_INTEROP_USER_SYNC), cl.INVALID_PROPERTY)
    require(values.get(cl.CONTEXT_PLATFORM, library.platform) == library.platform, cl.INVALID_PLATFORM)
    require(values.get(cl.CONTEXT_INTEROP_USER_SYNC, False) in (False, True), cl.INVALID_PROPERTY)
    require(devices)
    return Context(properties, listener)


@entry
def clGetContextInfo(context: Context, reply: Query) -> None:
    reply.choose(
        {
            cl.CONTEXT_REFERENCE_COUNT: uint(context.references),
            cl.CONTEXT_NUM_DEVICES: uint(1),
            cl.CONTEXT_DEVICES: ulong(library.device),
            cl.CONTEXT_PROPERTIES: ulong(*context.properties),
        }
    )


@entry
def clSetContextDestructorCallback(context: Context, function: int, data: int) -> None:
    context.on_destruction(function, data)


@entry
def clGetHostTimer(device: Device, host_time: int) -> None:
    clGetDeviceAndHostTimer(device, host_time, host_time)


@entry
def clGetDeviceAndHostTimer(device: Device, device_time: int, host_time: int) -> None:
    require(device_time and host_time)
    now = time.monotonic_ns()
    client.write_word(device_time, now)
    client.write_word(host_time, now)
