"""Save the confidence and outcome of each read that the gate would make on its held-out tasks, for test_risk.py.

python scripts/save_calls.py MODEL TRAINING_LOGS tests/calibration/retail-calls.csv.gz
"""

import sys
from pathlib import Path

import numpy as np

from nextmove.calibration.promise import replay_held_out
from nextmove.calibration.thresholds import Promise, acts_of, is_read
from nextmove.data.logs import read_logs
from nextmove.model.folder import read_manifest
from nextmove.training.examples import assign_folds

folder, log, out = map(Path, sys.argv[1:])
manifest = read_manifest(folder)
with read_logs([log], None) as logs:
    turns = replay_held_out(folder, manifest, logs, assign_folds(logs.tasks, manifest.seed), Promise(0.1), "cpu")
np.savetxt(out, np.column_stack(acts_of(turns, is_read)), "%d,%.4f,%d", header="task,confidence,wrong")
