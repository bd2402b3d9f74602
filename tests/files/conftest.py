import json
import math
import warnings
from typing import NamedTuple

import pytest

from fleetmetrics._cli.main import main


class Printed(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def figures(self):
        assert self.status == 0, self.err
        return {name: math.nan if value is None else value for name, value in json.loads(self.out).items()}

    @property
    def refusal(self):
        assert (self.status, self.out) == (1, "")
        return self.err


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command line in this process, in `tmp_path`. The format is JSON unless one is given."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        arguments = [*map(str, arguments), *([] if "--format" in arguments else ["--format", "json"])]
        with warnings.catch_warnings():
            warnings.simplefilter("always")
            try:
                status = main(arguments)
            except SystemExit as stop:
                status = stop.code
        return Printed(status, *capsys.readouterr())

    return run
