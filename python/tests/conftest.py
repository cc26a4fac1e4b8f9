import subprocess
import sys
from pathlib import Path

import pytest

import ralab

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"


@pytest.fixture(scope="session")
def functions():
    return ralab.load_functions("sample:codec")


@pytest.fixture(scope="session")
def evaluator(functions):
    return ralab.Evaluator(functions, "greedy:preset=llvm")


@pytest.fixture
def run_script(tmp_path):
    """Runs an example, or the script at an absolute path, in a temporary directory."""

    def run(script, *arguments, expected_status=0, **keywords):
        command = [sys.executable, EXAMPLES / script, *arguments]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False, **keywords)
        assert result.returncode == expected_status, result.stdout + result.stderr
        return result

    return run
