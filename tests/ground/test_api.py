import re
import subprocess
import sys
from pathlib import Path

from ground_tools import api

PAGE = (Path(__file__).parents[2] / "docs" / "api.md").read_text()


def test_the_documented_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (example,) = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    exec(example, {})
    printed = capsys.readouterr().out
    assert printed.startswith("nominal") and "fire: it passed the gate" in printed


def test_every_name_exists_and_is_documented():
    for name in api.__all__:
        assert getattr(api, name).__name__ == name
        assert f"`{name}" in PAGE


def test_neither_the_api_nor_help_loads_a_heavy_library():
    modules = ", ".join(
        f"ground_tools.cli.{name}" for name in ("replay", "decode", "send", "explain", "contacts", "xtce")
    )
    code = f"import sys, ground_tools.api, {modules}; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
