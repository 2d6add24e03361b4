import json

import pytest
from bingped.cli.main import app
from typer.testing import CliRunner


@pytest.fixture(scope="session")
def run():
    return lambda *arguments: CliRunner().invoke(
        app, ["evaluate", *map(str, arguments)], catch_exceptions=False
    )


@pytest.fixture(scope="session")
def summaries(run):
    """The objects that `evaluate --json` prints."""

    def evaluate(*arguments):
        result = run(*arguments, "--json")
        assert result.exit_code == 0, result.stderr
        return [json.loads(line) for line in result.stdout.splitlines()]

    return evaluate
