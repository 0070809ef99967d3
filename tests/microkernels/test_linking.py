"""Our linker, on code that refers to constants, variables, another file and the C library."""

import ctypes
import platform
import shutil
import struct
import subprocess

import pytest

from tfbridge.microkernels import linking
from tfbridge.microkernels.elf import Image, NotLinkable

binding = pytest.importorskip("llvmlite.binding")

CALLER = """
@count = internal global i64 0
@squares = internal constant [4 x i64] [i64 0, i64 1, i64 4, i64 9]
@callees = internal global [1 x ptr] [ptr @magnitude]
declare i64 @magnitude(i64)
define i64 @entry(i64 %x) {
  %before = load volatile i64, ptr @count
  %after = add i64 %before, 1
  store volatile i64 %after, ptr @count
  %at = getelementptr i64, ptr @squares, i64 %x
  %square = load i64, ptr %at
  %negative = sub i64 -100, %square
  %direct = call i64 @magnitude(i64 %negative)
  %callee = load volatile ptr, ptr @callees
  %indirect = call i64 %callee(i64 -20)
  %both = add i64 %direct, %indirect
  %sum = add i64 %both, %after
  ret i64 %sum
}"""
CALLEE = """
declare i64 @labs(i64) nobuiltin
define i64 @magnitude(i64 %x) {
  %y = tail call i64 @labs(i64 %x)
  ret i64 %y
}"""
# What the test on Arm has in the place of a C library.
BARE = """
@leave = constant [2 x i32] [i32 u0xD2800BA8, i32 u0xD4000001] ; mov x8, 93; svc 0
declare i64 @entry(i64)
define i64 @bare_labs(i64 %x) {
  %y = sub i64 0, %x
  ret i64 %y
}
define void @start() {
  %status = call i64 @entry(i64 3)
  call void @leave(i64 %status)
  unreachable
}"""


def compiled(*sources, triple=None):
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    target = binding.Target.from_triple(triple or binding.get_process_triple())
    machine = target.create_target_machine(reloc="static", codemodel="large")
    return [machine.emit_object(binding.parse_assembly(each)) for each in sources]


def answers(files):
    entry = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(linking.link(files, "entry"))
    return [entry(3), entry(2)]


def test_it_links_without_llvm(monkeypatch):
    monkeypatch.delattr(linking, "_link_with_llvm")
    assert answers(compiled(CALLER, CALLEE)) == [130, 126]


def test_llvm_links_what_it_does_not_know(monkeypatch):
    monkeypatch.setattr("tfbridge.microkernels.elf._KNOWN", {})
    files = compiled(CALLER, CALLEE)
    with pytest.raises(NotLinkable):
        Image(files)
    assert answers(files) == [130, 126]


@pytest.mark.skipif(platform.system() != "Linux", reason="reads /proc")
def test_code_cannot_be_written_to():
    address = linking.link(compiled(CALLER, CALLEE), "entry")
    with open("/proc/self/maps") as lines:  # noqa: PTH123
        rows = [line.replace("-", " ", 1).split()[:3] for line in lines]
    assert [may for low, high, may in rows if int(low, 16) <= address < int(high, 16)] == ["r-xp"]


@pytest.mark.skipif(not shutil.which("qemu-aarch64"), reason="needs qemu-user")
def test_it_links_for_arm(tmp_path):
    image = Image(compiled(CALLER, CALLEE, BARE, triple="aarch64-unknown-linux-gnu"))
    base, page = 0x1234_5678_0000, 1 << 16
    contents = image.at(base, lambda name: base + image.offsets[f"bare_{name}"])
    start, size = base + image.offsets["start"], len(contents)
    header = struct.pack("<7s9xHHIQQQI6H", b"\x7fELF\2\1\1", 2, 183, 1, start, 64, 0, 0, 64, 56, 1, 0, 0, 0)  # fmt: skip
    segment = struct.pack("<II6Q", 1, 7, page, base, base, size, size, page)
    program = tmp_path / "program"
    program.write_bytes((header + segment).ljust(page, b"\0") + contents)
    program.chmod(0o700)
    assert subprocess.run(["qemu-aarch64", program], timeout=60).returncode == 130
