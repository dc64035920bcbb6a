"""The figures that the post gives about its generator, measured on ours."""

import numpy as np
from scipy.stats import spearmanr

from swarmlang.ir.simulation import Simulation, Solo, Synthetic
from swarmlang.simulate.dag_statistics import measure
from swarmlang.simulate.dags import ceilings
from swarmlang.simulate.entrants import SOLO
from swarmlang.simulate.experiment import Experiment
from swarmlang.simulate.replications import run_entrant
from swarmlang.simulate.tasks import GrownTasks, stream

DAGS = 64


def family_statistics(seed):
    """Means over one family of 16 tasks."""
    tasks = GrownTasks(Synthetic(), seed)
    experiment = Experiment(Simulation(name="Family", teams=[Solo()], runs=1), tasks, seed)
    experiment.run(map)
    rows = [_task_statistics(experiment, task) for task in range(tasks.count)]
    return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}


def _task_statistics(experiment, task):
    dags, units = experiment.tasks.others(task, 0, DAGS), experiment.units[task]
    scores, statistics = np.minimum(1, ceilings(dags) / units.scale), measure([dags])
    early, rng = [], stream(experiment.seed, "early", task)
    for dag in range(DAGS):
        picks = np.array([[dag]], np.int32)
        log = run_entrant(SOLO, dags, picks, experiment.rules, units, rng).last_log
        early.append(log["best"][log["end"] * units.clock <= 0.08].max())
    return {
        "cross-layer edges": statistics.cross_layer,
        "steps with no child": statistics.childless,
        "best score of a typical DAG": np.mean(scores),
        "DAGs that reach 0.95": np.mean(scores >= 0.95),
        "rank correlation at 0.08 T₁": spearmanr(early, ceilings(dags)).statistic,
    }
