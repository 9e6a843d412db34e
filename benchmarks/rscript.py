"""Running mgcv on a table. R is `Rscript` on the path, or the program that the variable RSCRIPT names."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pandas as pd

RSCRIPT = shutil.which(os.environ.get("RSCRIPT", "Rscript"))
"""None if there is none."""
_FRAME = """
suppressMessages(library(mgcv))
files <- commandArgs(TRUE)
d <- read.csv(files[1], stringsAsFactors = TRUE)
write.csv(local({%s}), files[2], row.names = FALSE)
"""


def with_mgcv(code: str, table: pd.DataFrame) -> pd.DataFrame:
    """The data frame that the code ends with. It finds the table as `d`."""
    if RSCRIPT is None:
        raise SystemExit("this needs R with mgcv; install it, or set RSCRIPT to the path of its Rscript")
    with tempfile.TemporaryDirectory() as folder:
        script, source, target = (Path(folder, name) for name in ("code.R", "in.csv", "out.csv"))
        script.write_text(_FRAME % code)
        table.to_csv(source, index=False)
        subprocess.run([RSCRIPT, script, source, target], check=True)
        return pd.read_csv(target)
