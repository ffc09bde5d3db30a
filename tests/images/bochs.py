"""Boots Linux on an emulated Sapphire Rapids, runs a program there, and brings back its folder of results."""

import base64
import io
import re
import shlex
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

# The first three turn off what Linux cannot boot with on Bochs. The last two end Bochs when init ends.
KERNEL_OPTIONS = (
    "no5lvl acpi=off clearcpuid=600,580,517 mitigations=off lpj=1000000 console=ttyS0 quiet panic=-1 reboot=t"
)

# Bochs 3.0 takes the wrong address for the first of these, and traps on indices beyond register 15.
MISREAD = re.compile(r"vdpbf16ps\s+-?\d+\(.*|v\w*(?:gather|scatter).*,%[xyz]mm(?:1[6-9]|[23]\d)[,)].*")

CONFIGURATION = """
cpu: model=sapphire_rapids, ips=4000000, reset_on_triple_fault=0
memory: guest=512, host=512
romimage: file={tools}/usr/share/bochs/BIOS-bochs-latest
vgaromimage: file={tools}/usr/share/vgabios/vgabios.bin
ata0-master: type=cdrom, path=boot.iso, status=inserted
boot: cdrom
com1: enabled=1, mode=file, dev=console.txt
port_e9_hack: enabled=1, all_rings=1
display_library: term
sound: driver=dummy
panic: action=fatal
log: bochs.txt
"""

INIT = """#!/busybox sh
/busybox --install -s /bin
mount -t proc proc /proc
mount -t devtmpfs dev /dev
cd /work
mkdir -p results
{jobs}
(echo BEGIN; tar -c results | base64; echo END) | /debug-port
"""


def call(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, **options).stdout


def make_root(root, tools, program, folder, jobs):
    shutil.copytree(folder, root / "work", ignore=shutil.ignore_patterns("*.onnx", "*.kir", "*.s"))
    for name in ("bin", "dev", "proc"):
        (root / name).mkdir()
    shutil.copy(tools / "bin/busybox", root)
    shutil.copy(program, root / "program")
    for library in re.findall(r"\s/(\S+)", call("ldd", program, text=True)):
        (root / library).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(Path("/", library), root / library)
    call("cc", "-O2", Path(__file__).with_name("debug_port.c"), "-o", root / "debug-port")
    lines = [
        f"/program {shlex.join(job)} > /dev/null 2> results/{i}.messages; echo $? > results/{i}.status"
        for i, job in enumerate(jobs)
    ]
    (root / "init").write_text(INIT.format(jobs="\n".join(lines)))
    (root / "init").chmod(0o755)


def make_disc(place, tools):
    disc = place / "disc"
    disc.mkdir()
    (disc / "initrd").write_bytes(
        call("sh", "-c", "find . | cpio --create --format=newc", cwd=place / "root")
    )
    shutil.copy(next(tools.glob("boot/vmlinuz-*")), disc / "linux")
    shutil.copy(tools / "usr/lib/ISOLINUX/isolinux.bin", disc)
    shutil.copy(tools / "usr/lib/syslinux/modules/bios/ldlinux.c32", disc)
    (disc / "isolinux.cfg").write_text(f"default linux initrd=initrd {KERNEL_OPTIONS}\n")
    boots = ["-b", "isolinux.bin", "-no-emul-boot", "-boot-load-size", "4", "-boot-info-table"]
    call("xorriso", "-as", "mkisofs", "-o", place / "boot.iso", *boots, disc)


def boot(place, tools):
    """Gives what the machine wrote to the debug port."""
    (place / "bochsrc").write_text(CONFIGURATION.format(tools=tools))
    libraries = tools / "usr/lib/x86_64-linux-gnu"
    command = [
        libraries / "ld-linux-x86-64.so.2",
        "--library-path",
        libraries,
        tools / "usr/bin/bochs-bin",
        "-q",
    ]
    environment = {"LTDL_LIBRARY_PATH": str(libraries / "bochs/plugins"), "TERM": "dumb"}
    result = subprocess.run(
        command, cwd=place, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=240
    )
    found = re.search(rb"BEGIN(.*)END", result.stdout, re.DOTALL)
    assert found, (result.stderr + (place / "console.txt").read_bytes()).decode(errors="replace")
    return base64.b64decode(found[1])


def run_in_bochs(tools, program, folder, jobs):
    with tempfile.TemporaryDirectory() as name:
        place = Path(name)
        make_root(place / "root", tools, program, folder, jobs)
        make_disc(place, tools)
        with tarfile.open(fileobj=io.BytesIO(boot(place, tools))) as written:
            written.extractall(folder)
    results = folder / "results"
    return [
        (int((results / f"{i}.status").read_text()), (results / f"{i}.messages").read_text())
        for i in range(len(jobs))
    ]
