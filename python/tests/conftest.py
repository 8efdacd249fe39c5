"""Runs tests with each framework on each device. Those that are not there report a skip."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import pytest

import voxhash

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX shares the GPU here


def need_gpu() -> None:
    try:
        voxhash.check_health()
    except voxhash.NoDeviceError as error:
        (pytest.fail if os.environ.get("VOXHASH_REQUIRE_GPU") == "1" else pytest.skip)(str(error))


class Kit:
    """A framework, where its arrays are, and the device of the objects under test."""

    def __init__(self, name: str, place: str, device: str) -> None:
        self.name, self.place, self.device = name, place, device
        self.module = pytest.importorskip(name)
        if device == "cuda":
            need_gpu()

    def put(self, data: Any, dtype: str | None = None) -> Any:
        array = np.array(data, dtype)
        if self.name == "torch":
            return self.module.from_numpy(array).to(self.place)
        if self.name == "jax":
            if array.dtype.itemsize == 8:
                pytest.skip("JAX has no 64-bit types by default")
            return self.module.device_put(array, self.module.devices(self.place)[0])
        return self.module.asarray(array)

    def get(self, array: Any) -> Any:
        """Checks that a result is of this kind and in this place, and reads it."""
        example = self.put([0], "int32")
        assert type(array) is type(example)
        assert array.__dlpack_device__() == example.__dlpack_device__()
        return to_host(array)

    def side_stream(self) -> contextlib.AbstractContextManager[Any]:
        if self.place == "cuda" and self.name == "torch":
            return self.module.cuda.stream(self.module.cuda.Stream())  # type: ignore[no-any-return]
        if self.name == "cupy":
            return self.module.cuda.Stream(non_blocking=True)  # type: ignore[no-any-return]
        return contextlib.nullcontext()


def to_host(array: Any) -> Any:
    return np.array(
        array.cpu().numpy()
        if hasattr(array, "cpu")
        else array.get()
        if hasattr(array, "get")
        else array
    )


KITS = [
    "numpy-cpu-cpu",
    "torch-cpu-cpu",
    "jax-cpu-cpu",
    "numpy-cpu-cuda",
    "torch-cuda-cuda",
    "cupy-cuda-cuda",
    "jax-cuda-cuda",
]


@pytest.fixture(params=KITS)
def kit(request: pytest.FixtureRequest) -> Iterator[Kit]:
    made = Kit(*request.param.split("-"))
    with made.side_stream():
        yield made


@pytest.fixture(params=["cpu", "cuda"])
def device(request: pytest.FixtureRequest) -> str:
    if request.param == "cuda":
        need_gpu()
    return str(request.param)
