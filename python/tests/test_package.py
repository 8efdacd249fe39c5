"""The examples run, and the binding keeps up with the headers."""

import ctypes
import pickle
import re
import runpy
from pathlib import Path

import pytest

import voxhash

PYTHON = Path(__file__).parent.parent
HEADERS = "".join(path.read_text() for path in Path(voxhash.get_include()).glob("voxhash/*.h"))
DECLARATIONS = re.sub(r"/\*.*?\*/", "", HEADERS, flags=re.DOTALL)
SOURCES = "".join(path.read_text() for path in PYTHON.glob("src/*"))
MODULES = "".join(path.read_text() for path in PYTHON.glob("voxhash/*.py"))

# vh_map_apply stands for the map's batch calls, frameworks for buffers, and strings for enums.
NOT_NEEDED = re.compile(
    r"vh_map_(activate|insert|assign|voxelize|find|find_neighbors|erase|erase_indices)"
    r"|vh_buffer_\w+|vh_\w+_name|vh_\w+_destroy"
)


@pytest.mark.parametrize("example", sorted(PYTHON.glob("examples/*.py")), ids=lambda p: p.name)
def test_examples(example, tmp_path, monkeypatch):
    if "import torch" in example.read_text():
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [example.name])
    runpy.run_path(str(example), run_name="__main__")


def test_c_can_be_given_an_address():
    library, m = ctypes.CDLL(voxhash._core.__file__), voxhash.Map(capacity=77, device="cpu")
    assert library.vh_map_capacity(ctypes.c_void_p(m.address)) == 77


def test_pickles_name_no_private_module():
    grid = voxhash.Grid(0.1, channels=[voxhash.Channel("labels", 2)], device="cpu")
    objects = [voxhash.Map(values="int32"), voxhash.Tracker(grid), voxhash.Esdf(grid, 1)]
    assert b"voxhash._" not in pickle.dumps([*objects, grid.extract_mesh(), grid.stats()])


def test_every_call_is_bound_and_used():
    calls = set(re.findall(r"VH_API [^(]*\b(vh_\w+)\(", DECLARATIONS))
    assert len(calls) > 80
    needed = {call for call in calls if not NOT_NEEDED.fullmatch(call)}
    assert needed - set(re.findall(r"\w+", SOURCES)) == set()
    assert calls & set(dir(voxhash._core)) - set(re.findall(r"\w+", MODULES)) == set()


def test_every_field_is_bound():
    bound = dict(re.findall(r"STRUCT\((\w+),(.*?)\)\)\n", SOURCES, re.DOTALL))
    structs = re.findall(r"typedef struct (\w+) \{(.*?)\}", DECLARATIONS, re.DOTALL)
    missing = {
        f"{struct}.{field}"
        for struct, body in structs
        for field in re.findall(r"(\w+)(?:\[\w+\])?[,;]", body)
        if struct in bound and field != "struct_size" and f"({field})" not in bound[struct] + ")"
    }
    assert missing == {"vh_context_options.callbacks"}  # which Context takes by itself
