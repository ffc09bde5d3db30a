"""Lists the machine's Vulkan devices through the loader, so that no tool need be installed."""

import ctypes
from ctypes import Structure, byref, c_char, c_uint8, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass

_APPLICATION_INFO, _INSTANCE_CREATE_INFO = 0, 1
_PROPERTIES_2, _ID_PROPERTIES, _DRIVER_PROPERTIES = 1000059001, 1000071004, 1000196000
_VERSION_1_2 = 1 << 22 | 2 << 12
_TYPE_CPU = 4


@dataclass(frozen=True)
class Device:
    number: int
    name: str
    uuid: str
    """32 hexadecimal digits."""
    vendor: int
    driver: str
    is_software: bool


# Vulkan's structures. Only the fields that are used have their names, and room is left for the others.
_HEAD = (("type", c_uint32), ("next", c_void_p))


class _Application(Structure):
    _fields_ = (*_HEAD, ("_names", c_void_p * 3), ("_engine_version", c_uint32), ("api_version", c_uint32))


class _Creation(Structure):
    _fields_ = (*_HEAD, ("_flags", c_uint32), ("application", c_void_p), ("_rest", c_void_p * 4))


class _Properties(Structure):
    _fields_ = (
        *_HEAD,
        ("_versions", c_uint32 * 2),
        ("vendor", c_uint32),
        ("_model", c_uint32),
        ("kind", c_uint32),
        ("name", c_char * 256),
        ("_rest", c_uint64 * 128),
    )


class _Identity(Structure):
    _fields_ = (*_HEAD, ("uuid", c_uint8 * 16), ("_rest", c_uint64 * 4))


class _Driver(Structure):
    _fields_ = (
        *_HEAD,
        ("_id", c_uint32),
        ("name", c_char * 256),
        ("version", c_char * 256),
        ("_rest", c_uint32),
    )


def _describe(loader: ctypes.CDLL, number: int, handle: c_void_p) -> Device:
    driver = _Driver(_DRIVER_PROPERTIES)
    identity = _Identity(_ID_PROPERTIES, ctypes.addressof(driver))
    properties = _Properties(_PROPERTIES_2, ctypes.addressof(identity))
    loader.vkGetPhysicalDeviceProperties2(handle, byref(properties))
    return Device(
        number,
        properties.name.decode(),
        bytes(identity.uuid).hex(),
        properties.vendor,
        f"{driver.name.decode()}, {driver.version.decode()}",
        properties.kind == _TYPE_CPU,
    )


def devices() -> list[Device]:
    """There are none without a loader or a driver."""
    try:
        loader = ctypes.CDLL("libvulkan.so.1")
    except OSError:
        return []
    application = _Application(_APPLICATION_INFO, api_version=_VERSION_1_2)
    creation = _Creation(_INSTANCE_CREATE_INFO, application=ctypes.addressof(application))
    instance, count = c_void_p(), c_uint32()
    if loader.vkCreateInstance(byref(creation), None, byref(instance)) != 0:
        return []
    loader.vkEnumeratePhysicalDevices(instance, byref(count), None)
    handles = (c_void_p * count.value)()
    loader.vkEnumeratePhysicalDevices(instance, byref(count), handles)
    found = [_describe(loader, number, c_void_p(handle)) for number, handle in enumerate(handles)]
    loader.vkDestroyInstance(instance, None)
    return found
