"""DLPack through ctypes, for what no real framework would produce or show."""

import ctypes as c


class DLTensor(c.Structure):
    _fields_ = [
        ("data", c.c_void_p),
        ("device_type", c.c_int32),
        ("device_id", c.c_int32),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    ]


Deleter = c.CFUNCTYPE(None, c.c_void_p)


class Versioned(c.Structure):
    _fields_ = [
        ("major", c.c_uint32),
        ("minor", c.c_uint32),
        ("context", c.c_void_p),
        ("deleter", Deleter),
        ("flags", c.c_uint64),
        ("tensor", DLTensor),
    ]


NAME = b"dltensor_versioned"
new_capsule = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)(
    ("PyCapsule_New", c.pythonapi)
)
capsule_pointer = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(
    ("PyCapsule_GetPointer", c.pythonapi)
)


def inside(capsule):
    managed = Versioned.from_address(capsule_pointer(capsule, NAME))
    managed.capsule = capsule
    return managed


class Producer:
    """float32 at `address`, with null strides. It counts the calls of its deleter."""

    # A failed test's traceback can keep a view, whose deleter must still be there.
    made = []

    def __init__(self, address, shape, device_type=1, **fields):
        self.made.append(self)
        self.deleted = 0
        self.streams = []
        self.shape = (c.c_int64 * len(shape))(*shape)
        fields = {"code": 2, "bits": 32, "lanes": 1, **fields}
        tensor = DLTensor(address, device_type, 0, len(shape), shape=self.shape, **fields)
        self.managed = Versioned(1, 0, None, Deleter(self.delete), 0, tensor)

    def delete(self, _):
        self.deleted += 1

    def data_ptr(self):
        return self.managed.tensor.data

    def __dlpack__(self, *, stream=None, max_version=None):
        self.streams.append(stream)
        return new_capsule(c.addressof(self.managed), NAME, None)

    def __dlpack_device__(self):
        return self.managed.tensor.device_type, 0
