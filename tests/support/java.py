"""Apache Kafka's own jars, collected once through Maven, and the command that runs them."""

import fcntl
import hashlib
import re
import shutil
import subprocess
from pathlib import Path

_POM = Path(__file__).with_name("pom.xml")
_CACHE = Path(__file__).parents[2] / ".cache"
_COPY_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
# These runs are short and share few cores: start fast and stay small.
_QUICK_FLAGS = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx512m"]

KAFKA_VERSION = re.search(r"<kafka.version>(.+?)<", _POM.read_text())[1]


class NoKafkaError(Exception):
    """This machine cannot run the cluster asked for. The message says what to install."""


def java_command(main_class, *arguments, properties=(), version=KAFKA_VERSION, classes=None):
    """The command line for one of Kafka's classes, with system properties as `key=value`.

    `classes` is a folder of further classes, such as a broker's plugins.
    """
    path = f"{kafka_jars(version)}/*" + (f":{classes}" if classes else "")
    defines = ["org.slf4j.simpleLogger.defaultLogLevel=warn", "java.net.preferIPv4Stack=true"]
    return [
        "java",
        *_QUICK_FLAGS,
        *(f"-D{define}" for define in [*defines, *properties]),
        *("-cp", path, main_class),
        *map(str, arguments),
    ]


def compile_plugin(source, folder, version=KAFKA_VERSION):
    """The folder, with the classes of one Java file in it."""
    path = ":".join(map(str, kafka_jars(version).iterdir()))
    options = ["-proc:none", "-cp", path, "-d", folder, source]
    subprocess.run(["java", "-m", "jdk.compiler/com.sun.tools.javac.Main", *options], check=True)
    return folder


def kafka_jars(version=KAFKA_VERSION):
    """The folder of jars. The first call fetches them, and any parallel call waits for it."""
    digest = hashlib.sha256(_POM.read_bytes()).hexdigest()[:8]
    jars = _CACHE / f"kafka-{version}-{digest}"
    if not shutil.which("java") or not (jars.exists() or shutil.which("mvn")):
        raise NoKafkaError(
            "This needs Apache Kafka. Install Java 17 or later and Maven (Debian: apt-get install "
            "default-jre-headless maven). A Docker engine also serves, for a single plain broker."
        )
    _CACHE.mkdir(exist_ok=True)
    with (_CACHE / "kafka.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not jars.exists():
            partial = jars.with_name(f"{jars.name}-partial")
            maven = ["mvn", "--quiet", "--batch-mode", "--file", _POM, _COPY_GOAL]
            defines = [f"-Dkafka.version={version}", f"-DoutputDirectory={partial}"]
            subprocess.run([*maven, *defines], check=True)
            partial.rename(jars)
    return jars
