"""The manual's Python runs: each page's blocks in order, in a folder that holds `take.wav` and the bundles."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import soundfile
from support import CHECKOUT, RATE


@pytest.mark.parametrize("page", ["python.md", "plugin.md"])
def test_the_examples_run(page, room, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (CHECKOUT / "docs" / page).read_text(), re.DOTALL)
    assert blocks
    soundfile.write(tmp_path / "take.wav", room.mixture, RATE)
    (tmp_path / ".vst3").symlink_to(Path(os.environ["UNBRAID_BUNDLES"]))
    environment = {**os.environ, "HOME": str(tmp_path), "MPLBACKEND": "agg"}
    subprocess.run([sys.executable, "-c", "\n".join(blocks)], cwd=tmp_path, env=environment, check=True)
