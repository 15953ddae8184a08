"""Save the confidence and outcome of each read that the gate would make on its held-out tasks, for test_risk.py.

python scripts/save_calls.py MODEL TRAINING_LOGS tests/calibration/retail-calls.csv.gz
"""

import sys
from pathlib import Path

import numpy as np

from nextmove.calibration.thresholds import Promise, acts_of, is_read
from nextmove.data.logs import read_logs
from nextmove.evaluate.replay import Rehearsal, replay, with_hints
from nextmove.gate.local import Local
from nextmove.gate.policy import Policy
from nextmove.model.engine import open_trained
from nextmove.model.folder import task_key
from nextmove.training.examples import FOLDS

folder, log, out = map(Path, sys.argv[1:])
engine, policy, turns = open_trained(folder, "cpu"), Policy({}, Promise(0.1).open_thresholds), []
members = [Local(engine.of_member(member)) for member in range(FOLDS)]
with read_logs([log], None) as logs:
    for episode in logs:
        if episode.successful and episode.task in logs.tasks:
            member = members[engine.manifest.trained_tasks[task_key(episode.task)]]
            rehearsal = Rehearsal(member, with_hints(episode, engine.manifest.tools))
            turns += replay(rehearsal.under(policy), rehearsal.episode)
np.savetxt(out, np.column_stack(acts_of(turns, is_read)), "%d,%.4f,%d", header="task,confidence,wrong")
