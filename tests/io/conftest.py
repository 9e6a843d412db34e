import numpy as np
import pytest

from spdebayes.io import store


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(store, "BLOCK_BYTES", 1)
    for name in ("WARMUP_SECONDS", "CHECKPOINT_SECONDS", "LONGEST_WAIT"):
        monkeypatch.setattr(store, name, 0.0)
    monkeypatch.setattr(store, "STATE_BYTES_PER_SECOND", np.inf)
