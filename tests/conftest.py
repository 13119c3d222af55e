import os

import bochs
import pytest

from lanecast.cli import main


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["LANECAST_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def emulated_avx512(private_cache):
    bochs.install()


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
