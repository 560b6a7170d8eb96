"""How a command starts TensorFlow. Each case needs a process of its own, since the import happens once."""

import os
import subprocess
import sys

COMMAND = """
import click
from experiments.running.command import Command

@click.command(cls=Command)
def main():
    import tensorflow as tf
    click.echo(f"TF32 {tf.config.experimental.tensor_float_32_execution_enabled()}", err=True)

main()
"""


def run(folder):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    return subprocess.run([sys.executable, "-c", COMMAND], cwd=folder, env=environment, capture_output=True, text=True)


def test_a_command_prints_only_its_own_lines(tmp_path):
    result = run(tmp_path)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "TF32 False\n")


def test_a_failed_import_shows_all_that_it_said(tmp_path):
    (tmp_path / "tensorflow.py").write_text("import os\nos.write(2, b'no AVX here')\nraise ImportError('broken')")
    result = run(tmp_path)
    assert result.returncode == 1 and "no AVX here" in result.stderr and "ImportError: broken" in result.stderr
