"""The post's rules in plain Python: the oracle for the compiled code, and its speed baseline."""

import bisect
import heapq
import math
import statistics
from collections import Counter, defaultdict
from itertools import accumulate
from typing import NamedTuple


class Dag(NamedTuple):
    parents: list
    layer: list
    cost: list
    value: list


def grow(shape, rng):
    last = shape.layers - 1

    def logistic(x):
        return 1 / (1 + math.exp(-shape.steepness / last * (x - shape.peak * last)))

    shares = [
        (logistic(d + 0.5) - logistic(d - 0.5)) * math.exp(shape.layer_noise * rng.gauss())
        for d in range(1, shape.layers)
    ]
    sizes = [max(1, round((shape.steps - 1) * share / sum(shares))) for share in shares]
    merges = range(1, shape.max_merge + 1)
    merge_odds = list(accumulate(k**-shape.merge_exponent for k in merges))
    fertility = shape.fertility * rng.gauss()
    dag = Dag([[]], [0], [shape.first_cost], [0.0])
    layers, odds, weight, above, brood = [[0]], [[1.0]], [1.0], [set()], defaultdict(list)

    def draw(layer):
        return rng.choices(layers[layer], cum_weights=odds[layer])[0]

    def candidate(main, layer):
        if rng.random() < shape.sibling:
            siblings = [s for s in brood[dag.parents[main][0]] if s != main]
            return rng.choices(siblings, [weight[s] for s in siblings])[0] if siblings else main
        layer -= 1
        while layer > 0 and rng.random() < shape.reach_decay:
            layer -= 1
        return draw(layer)

    for layer, size in enumerate(sizes, 1):
        layers.append(list(range(len(weight), len(weight) + size)))
        for step in layers[layer]:
            parents = [draw(layer - 1)]
            if layer > 1 and rng.random() < shape.merge:
                wanted = rng.choices(merges, cum_weights=merge_odds)[0]
                for _ in range(8 * wanted):
                    extra = candidate(parents[0], layer)
                    if not any(extra == p or extra in above[p] for p in parents):
                        parents = [p for p in parents if p not in above[extra]] + [extra]
                        wanted -= 1
                        if not wanted:
                            break
            mean = shape.first_gain + (shape.last_gain - shape.first_gain) * layer / last
            gain = rng.gauss(mean + fertility, shape.gain_noise)
            dag.parents.append(parents)
            dag.layer.append(layer)
            dag.cost.append(shape.first_cost + (shape.last_cost - shape.first_cost) * layer / last)
            dag.value.append(max(dag.value[p] for p in parents) + gain)
            weight.append(math.exp(shape.preference * gain))
            above.append(set(parents).union(*(above[p] for p in parents)))
            brood[parents[0]].append(step)
        odds.append(list(accumulate(weight[s] for s in layers[layer])))
    return dag


def run(dag, budget, rules, rng, choose=None):
    """Each step's (agent, start, end) in one run of a swarm. `choose` settles the random picks."""
    choose = choose or rng.choice
    children = [[] for _ in dag.parents]
    for step, parents in enumerate(dag.parents):
        for parent in parents:
            children[parent].append(step)
    waiting = [len(parents) for parents in dag.parents]
    ready = {step: 0 for step, count in enumerate(waiting) if count == 0}  # step: its holder
    handoff = rules.handoff * statistics.median(dag.cost)
    lists, superior, level = {0: set(ready)}, [None], [1]
    groups = Counter({None: 1, 0: 1})  # active members, by head; None is the coordinator
    schedule, running, now, agent = {}, [], 0.0, 0

    def talk(members):
        return rules.pair_cost + rules.member_cost * (members - 2) if members > 1 else 0

    while True:
        starting = []
        own = lists[agent] = {step for step in lists[agent] if step in ready}
        if own:
            deepest = max(dag.layer[step] for step in own)
            step = choose([step for step in own if dag.layer[step] == deepest])
            del ready[step]
            starting.append((agent, step, not schedule))
        else:
            del lists[agent]
            groups[agent] -= 1
            groups[superior[agent]] -= 1
        while ready and len(lists) < budget:
            step = choose(list(ready))
            holder, new = ready.pop(step), len(level)
            forks = level[holder] < rules.layers
            superior.append(holder if forks else None)
            level.append(level[holder] + 1 if forks else 1)
            lists[new] = set()
            groups[new] += 1
            groups[superior[new]] += 1
            starting.append((new, step, True))
        for who, step, fresh in starting:
            time = dag.cost[step] * math.exp(rules.time_noise * rng.gauss())
            if budget > 1:
                time *= 1 + talk(groups[superior[who]]) + talk(groups[who])
                time += handoff * (fresh + any(schedule[p][0] != who for p in dag.parents[step]))
            schedule[step] = (who, now, now + time)
            heapq.heappush(running, (now + time, who, step))
        if not running:
            return schedule
        now, agent, finished = heapq.heappop(running)
        for child in children[finished]:
            waiting[child] -= 1
            if waiting[child] == 0:
                ready[child] = agent
                for parent in dag.parents[child]:
                    if schedule[parent][0] in lists:
                        lists[schedule[parent][0]].add(child)


def curves(dag, schedule, times):
    """The coverage and the best value of a run at each of the times."""
    ends, values = zip(
        *sorted((end, dag.value[step]) for step, (_, _, end) in schedule.items()), strict=True
    )
    best = [0.0, *accumulate(values, max)]
    counts = [bisect.bisect_right(ends, time) for time in times]
    return [count / len(ends) for count in counts], [best[count] for count in counts]
