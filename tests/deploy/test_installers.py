"""The installers run only under --root, a scratch folder, where they leave users, packages and services alone."""

import email
import json
import os
import re
import shutil
import socket
import string
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
import tomllib
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.tags import compatible_tags, cpython_tags
from packaging.utils import canonicalize_name, parse_wheel_filename

CHECKOUT = Path(__file__).parents[2]
ELF_AARCH64 = 183
slow = pytest.mark.slow


def run(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)


def install(top, board, root, *options):
    return run(top / "deploy" / board / "install.sh", "--root", root, *options)


@pytest.fixture(scope="module")
def emulated_python(a53):
    return a53("--interpreter").stdout.strip()


@pytest.fixture(scope="module")
def pi(pi_bundle, emulated_python, tmp_path_factory):
    """A Pi's root folder, installed by the emulated Python from the offline bundle."""
    root = tmp_path_factory.mktemp("root")
    done = install(pi_bundle, "pi3", root, "--python", emulated_python)
    assert done.returncode == 0, done.stdout + done.stderr
    return root


def installable(bundle, python, glibc_minor):
    """The metadata of each file in a bundle that suits that Python on aarch64, by package."""
    version = tuple(map(int, python.split(".")))
    platforms = [
        "linux_aarch64",
        "manylinux2014_aarch64",
        *(f"manylinux_2_{minor}_aarch64" for minor in range(17, glibc_minor + 1)),
    ]
    abi = "cp" + python.replace(".", "")
    tags = {*cpython_tags(version, [abi], platforms), *compatible_tags(version, abi, platforms)}
    texts = []
    if (bundle / "source").exists():
        project = tomllib.loads((bundle / "source/pyproject.toml").read_text())
        needs = (*project["project"]["dependencies"], *project["build-system"]["requires"])
        texts.append("".join(["Name: flightsw\n", *(f"Requires-Dist: {need}\n" for need in needs)]).encode())
    for path in (bundle / "wheels").iterdir():
        if path.suffix == ".gz":
            with tarfile.open(path) as archive:
                texts.append(archive.extractfile(f"{path.name[: -len('.tar.gz')]}/PKG-INFO").read())
        elif tags & parse_wheel_filename(path.name)[3]:
            with zipfile.ZipFile(path) as archive:
                texts.append(archive.read(min((n for n in archive.namelist() if n.endswith("/METADATA")), key=len)))
    return {canonicalize_name(package["Name"]): package for package in map(email.message_from_bytes, texts)}


@slow
@pytest.mark.parametrize(
    "fixture, python, glibc_minor, runtime",
    [
        ("pi_bundle", "3.11", 36, "ai-edge-litert"),
        ("pi_bundle", "3.13", 41, "ai-edge-litert"),
        ("xavier_bundle", "3.8", 31, "pycuda"),
    ],
)
def test_the_pins_resolve_on_aarch64(request, fixture, python, glibc_minor, runtime):
    """pip would judge markers by the Python that it runs on, so the requirements are followed here."""
    packages = installable(request.getfixturevalue(fixture), python, glibc_minor)
    target = {
        "python_version": python,
        "python_full_version": f"{python}.2",
        "platform_machine": "aarch64",
        "extra": "",
    }
    assert {"flightsw", "pip", runtime} <= packages.keys()
    for name, package in packages.items():
        assert target["python_full_version"] in SpecifierSet(package["Requires-Python"] or ""), name
        for need in map(Requirement, package.get_all("Requires-Dist", ())):
            if need.marker is None or need.marker.evaluate(target):
                assert packages[canonicalize_name(need.name)]["Version"] in need.specifier, (name, need)


@slow
def test_the_xaviers_build_tools_work_beside_ubuntus_old_packages(xavier_bundle, tmp_path):
    """On Python 3.8 for this host, with those packages behind the environment's own, where the system's lie."""
    pythons = sorted(Path.home().glob(".pyenv/versions/3.8.*/bin/python")) or [CHECKOUT / ".venv38/bin/python"]
    if not pythons[-1].exists():
        pytest.skip("needs Python 3.8")
    subprocess.run([pythons[-1], "-m", "venv", tmp_path / "release"], check=True)
    pip = (tmp_path / "release/bin/python", "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile")
    old = ("packaging==20.3", "importlib-metadata==1.5.0", "zipp==1.0.0", "pyparsing==2.4.6", "six", "more-itertools")
    assert run(*pip, "--target", tmp_path / "system", *old).returncode == 0
    (tmp_path / "release/lib/python3.8/site-packages/system.pth").write_text(f"{tmp_path / 'system'}\n")
    assert run(*pip, "--ignore-installed", "-r", xavier_bundle / "deploy/xavier_nx/requirements.txt").returncode == 0
    source = shutil.copytree(xavier_bundle / "source", tmp_path / "source")
    for kernel in sorted(source.rglob("*_kernel.py"), key=lambda path: path.stat().st_size)[1:]:
        kernel.unlink()  # compiling one is proof enough
    done = run(*pip, "--no-build-isolation", source)
    assert done.returncode == 0, done.stderr


@slow
def test_the_pis_offline_bundle_passes_its_known_answers_under_the_emulator(pi):
    done = run(pi / "usr/local/bin/flightsw", "check", "--json", cwd=pi)
    assert done.returncode == 0, done.stderr
    findings = [finding["text"] for finding in json.loads(done.stdout)]
    assert str(pi / "opt/flightsw/releases") in findings[0]
    assert any("passes its known answers on ai-edge-litert" in text for text in findings)
    assert any("is emulated" in text for text in findings) and not any("outside XNNPACK" in text for text in findings)


@slow
def test_the_pis_wheel_holds_every_kernel_compiled_for_arm_and_nothing_of_this_hosts(pi_bundle):
    (wheel,) = pi_bundle.glob("wheels/flightsw-*-cp311-abi3-linux_aarch64.whl")
    with zipfile.ZipFile(wheel) as archive:
        machines = {name: archive.read(name)[18] for name in archive.namelist() if name.endswith(".so")}
    kernels = [path.relative_to(CHECKOUT).with_suffix(".abi3.so") for path in CHECKOUT.glob("flightsw/**/*_kernel.py")]
    assert machines == dict.fromkeys([*map(str, kernels), "flightsw/base/_kernel_support.abi3.so"], ELF_AARCH64)


@slow
def test_systemd_accepts_the_unit(pi):
    done = run("systemd-analyze", "verify", "--recursive-errors=no", pi / "etc/systemd/system/flightsw.service")
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


@slow
def test_installing_again_keeps_what_it_should_and_a_failure_changes_nothing(pi, pi_bundle, emulated_python):
    def again(*options):
        return install(pi_bundle, "pi3", pi, "--python", emulated_python, *options).returncode

    def state():
        return settings.read_text(), key.read_text(), (pi / "opt/flightsw/current").resolve()

    settings, key = pi / "etc/flightsw/settings", pi / "etc/flightsw/key"
    assert "LISTEN=127.0.0.1:" in settings.read_text() and key.stat().st_mode & 0o777 == 0o640
    first_key = key.read_text()
    settings.write_text(settings.read_text().replace("OPTIONS=", "OPTIONS=--camera camera --radio kiss:radio"))
    assert again("--listen", "0.0.0.0:7000") == 0  # only written down: nothing is started under --root
    assert "LISTEN=0.0.0.0:7000" in settings.read_text() and key.read_text() == first_key
    assert "OPTIONS=--camera camera --radio kiss:radio\n" in settings.read_text()
    before = state()
    assert (again("--profile", "no-such-profile"), state()) == (2, before)
    assert (again(), state()) == (0, before)


@slow
def test_the_units_command_line_reports_ready_feeds_the_watchdog_and_stops(pi, tmp_path):
    settings = dict(line.split("=", 1) for line in (pi / "etc/flightsw/settings").read_text().splitlines())
    settings.update(FLIGHTSW_LISTEN="127.0.0.1:0", STATE_DIRECTORY=str(tmp_path / "state"))
    line = re.search("^ExecStart=(.*)", (pi / "etc/systemd/system/flightsw.service").read_text(), re.M)[1]
    command = [*string.Template(line).substitute(settings).split(), "--set=budgets.memory_mib=4096"]  # for QEMU
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(tmp_path / "notify"))
        systemd.settimeout(120)
        environment = {**os.environ, "NOTIFY_SOCKET": systemd.getsockname(), "WATCHDOG_USEC": "2000000"}
        with subprocess.Popen(command, env=environment, cwd=tmp_path) as service:
            try:
                heard = set()
                while not {b"READY=1", b"WATCHDOG=1"} <= heard:
                    heard.update(systemd.recv(256).split())
            finally:
                service.terminate()
    assert service.returncode == 0


@slow
def test_a_damaged_bundle_is_refused(pi_bundle, emulated_python, tmp_path):
    damaged = shutil.copytree(pi_bundle, tmp_path / "bundle")
    next(damaged.glob("wheels/psutil-*")).write_bytes(b"")
    done = install(damaged, "pi3", tmp_path / "root", "--python", emulated_python)
    assert done.returncode == 2 and "damaged" in done.stderr and not (tmp_path / "root").exists()


@slow
def test_shellcheck_passes():
    scripts = [*CHECKOUT.glob("deploy/*/*.sh"), *CHECKOUT.glob("deploy/*/board.conf")]
    done = run("shellcheck", "-x", *scripts, "deploy/emulator/a53", "deploy/emulator/python3", cwd=CHECKOUT)
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.skipif(sys.platform != "linux", reason="the installers are for Linux")
@pytest.mark.parametrize(
    "options, words",
    [
        (["--python", sys.executable], "needs JetPack 5.1"),
        (["--listen", "everywhere"], "HOST:PORT"),
        (["--profile", "a b"], "only letters"),
        (["--profile"], "needs a value"),
        (["--force"], "unknown option"),
    ],
)
def test_bad_usage_is_one_line_and_writes_nothing(tmp_path, options, words):
    done = install(CHECKOUT, "xavier_nx", tmp_path, *options)
    assert done.returncode == 2 and words in done.stderr and done.stderr.count("\n") == 1
    assert not any(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="the installers are for Linux")
def test_a_users_files_are_not_overwritten(tmp_path):
    theirs = tmp_path / "usr/local/bin/flightsw"
    theirs.parent.mkdir(parents=True)
    theirs.write_text("mine")
    assert "is in the way" in install(CHECKOUT, "pi3", tmp_path).stderr
    assert "exists already" in run(CHECKOUT / "deploy/pi3/bundle.sh", theirs).stderr
    assert theirs.read_text() == "mine"
