import compileall
import os
import signal

import pytest
from emulators import bochs

import lanecast
from lanecast.cli import main


def pytest_configure(config):
    # A background job and its children start with Ctrl-C ignored, and the tests that send it would never end.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Many tests start Python. Where it may not write bytecode, each would compile all of lanecast again.
    if not hasattr(config, "workerinput"):
        compileall.compile_dir(lanecast.__path__[0], quiet=2)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["LANECAST_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def emulated_x86():
    """Run x86 code that this CPU lacks the instructions for, such as AVX-512, in Bochs."""
    with pytest.MonkeyPatch.context() as patches:
        bochs.install(patches.setattr)
        yield


@pytest.fixture(autouse=True)
def emulated_if_named(request):
    """A test asks for Bochs by having the target in its name or its parameters. An emulated host needs it in all."""
    if "avx512" in request.node.name or "LANECAST_TEST_HOST" in os.environ:
        request.getfixturevalue("emulated_x86")


@pytest.fixture
def command_line(tmp_path, monkeypatch, capsys):
    """Run the `lanecast` command in a new folder. Returns its status and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        monkeypatch.setattr("sys.argv", ["lanecast", *line.split(), *more])
        with pytest.raises(SystemExit) as leaving:
            main()
        code, printed = leaving.value.code, "".join(capsys.readouterr())
        return (1, printed + code) if isinstance(code, str) else (code, printed)

    return run
