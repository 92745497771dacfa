"""Builds each client with its ordinary tool, incrementally, into folders that git ignores."""

import functools
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

SERVING = Path(__file__).parents[3] / "serving"
CLIENTS = SERVING / "clients"
COMPILED = ["go", "java", "cpp"]
# Short runs are over before the JVM's optimizing compiler pays off.
QUICK_JVM = "-XX:TieredStopAtLevel=1"
JVM_LOCALE = ["-Duser.language=en", "-Dfile.encoding=UTF-8"]


@dataclass
class Programs:
    driver: list
    example: list


def require(*tools):
    if missing := [tool for tool in tools if not shutil.which(tool)]:
        give_up = pytest.fail if os.environ.get("WIDEDEEP_REQUIRE_TOOLS") == "1" else pytest.skip
        give_up(f"needs {', '.join(missing)}, which .ci/install-toolchains installs")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=1200, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout[-4000:]}{done.stderr[-4000:]}"
    return done.stdout


@functools.cache
def go():
    require("go")
    run("make", "client-go", cwd=SERVING.parent)
    return Programs([CLIENTS / "go/build/driver"], [CLIENTS / "go/build/example"])


@functools.cache
def java():
    """Packaging also runs the JUnit tests."""
    require("mvn", "javac")
    folder = CLIENTS / "java"
    options = f"{os.environ.get('MAVEN_OPTS', '')} {QUICK_JVM}"
    run("make", "client-java", cwd=SERVING.parent, env=os.environ | {"MAVEN_OPTS": options})
    target = folder / "target"
    jars = [target / "classes", target / "test-classes", (target / "classpath.txt").read_text()]
    command = ["java", QUICK_JVM, *JVM_LOCALE, "-cp", os.pathsep.join(map(str, jars))]
    return Programs(
        [*command, "widedeep.client.Driver"], [*command, folder / "example/Census.java"]
    )


@functools.cache
def cpp():
    require("cmake", "c++", "protoc", "grpc_cpp_plugin")
    run("make", "client-cpp-test", cwd=SERVING.parent)
    build = CLIENTS / "cpp/build/test"
    return Programs([build / "driver"], [build / "census"])
