"""Short ways to build DAGs and run teams on them."""

from pathlib import Path

import networkx as nx
import numpy as np

from swarmlang.ir.simulation import Simulation, Synthetic
from swarmlang.simulate.entrants import entrants_of
from swarmlang.simulate.grow import draw_shape
from swarmlang.simulate.job import simulate
from swarmlang.simulate.replications import Units, run_entrant
from swarmlang.simulate.state import Rules
from swarmlang.simulate.tasks import stream
from tests.simulate.oracle import Dag

POST = Rules(layers=1, handoff=0.05, pair_cost=0.15, member_cost=0.01, time_noise=0.2)
EXACT = POST._replace(time_noise=0.0)
FREE = Rules(layers=1, handoff=0.0, pair_cost=0.0, member_cost=0.0, time_noise=0.0)
ALIKE = {"steps_spread": 0, "layers_spread": 0, "peak_spread": 0, "merge_spread": 0}


def shape(**settings):
    """A task of exactly the size asked for."""
    return draw_shape(Synthetic(**ALIKE, **settings), stream(0, "shape"))


def graph(edges, **costs):
    """`graph("ab ac", c=3)` has the edges a → b and a → c. Other steps cost 1."""
    made = nx.DiGraph(tuple(edge) for edge in edges.split())
    nx.set_node_attributes(made, 1.0, "cost")
    nx.set_node_attributes(made, costs, "cost")
    return made


def plain(dags, number=0):
    """One of the DAGs, as the oracle takes it."""
    first = number * dags.size
    steps = dags.steps[first : first + dags.size]
    parents = [(dags.parents[s["parents_from"] : s["parents_to"]] - first).tolist() for s in steps]
    return Dag(parents, *(steps[key].tolist() for key in ("layer", "cost", "value")))


def one_run(team, dags, rules, seed=0, scale=1.0):
    """The log of a run with a part on each of the DAGs."""
    (entrant,) = entrants_of([team])
    picks = np.arange(entrant.parts, dtype=np.int32)[np.newaxis]
    return run_entrant(entrant, dags, picks, rules, Units(1.0, scale), stream(seed, "run")).last_log


def simulated(teams, *, folder=Path(), graphs=None, seed=0, threads=None, detail=False, **block):
    simulation = Simulation(name="Test", teams=teams, **block)
    options = {"seed": seed, "threads": threads, "detail": detail}
    return simulate(simulation, folder=folder, graphs=graphs or {}, **options)
