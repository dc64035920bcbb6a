import base64
import re
from dataclasses import replace

import pytest
from rich.console import Console

from swarmlang.ir.simulation import Arena, Racing, Recursive, Solo, Standard, SwarmGraph, Synthetic
from swarmlang.report.simulation import page as simulation_page
from swarmlang.report.simulation import tables
from swarmlang.report.simulation.tables import Cell, team_tables, three_digits
from swarmlang.simulate.result import HALF, Estimate
from tests.simulate.support import graph, simulated


@pytest.fixture(scope="module")
def result():
    teams = [Arena(agents=64), Racing(agents=8), Standard(agents=8), Recursive(agents=8)]
    return simulated(teams, tasks=Synthetic(count=4, steps=60, layers=5), runs=16, detail=True)


def printed(result, width=80):
    console = Console(width=width, color_system=None)
    with console.capture() as capture:
        console.print(tables.for_terminal(result))
    return capture.get()


def test_each_team_has_one_line_in_each_table_at_80_columns(result):
    lines = printed(result).splitlines()
    for team_table in team_tables(result):
        for name, cells in team_table.rows:
            words = " ".join([name, *(text for cell in cells for text in cell)]).split()
            assert words in [line.split() for line in lines]
    assert f"use {result.winner}" in " ".join(printed(result).split())


def test_a_margin_covers_the_longer_side_of_its_interval(result):
    def cell(estimate):
        team = replace(result.teams[0], time_to={**result.teams[0].time_to, HALF: estimate})
        return team_tables(replace(result, teams=(team,)))[0].rows[0][1][0]

    assert cell(Estimate(0.12, (0.1159, 0.122))) == Cell("0.120", "±0.005")
    assert cell(Estimate(0.12, (0.11, None))) == Cell("0.120", "±∞")
    assert cell(Estimate(None)) == Cell("never")
    assert [three_digits(n) for n in (0, 0.0009996, 33.33, 12345)] == [
        "0",
        "0.00100",
        "33.3",
        "12,345",
    ]


def test_the_page_stands_alone_with_every_figure(result):
    page = simulation_page.render([result])
    assert re.findall(r'<img alt="([^"]*)"', page) == [
        "One task",
        "One agent",
        "The arena",
        "Independent parts",
        "Standard swarms",
        "Recursive swarms",
        "Scaling",
        "The arena by task width",
        f"One run of {result.winner}",
    ]
    for address in re.findall(r'(?:src|href)="([^"]*)"', page):
        assert b"<svg" in base64.b64decode(address.removeprefix("data:image/svg+xml;base64,"))
    assert "is simulated" in page
    assert f"edges that skip a layer</th><td>{result.statistics.cross_layer:.0%}" in page


@pytest.mark.slow
def test_the_arena_shows_the_soonest_team_of_each_kind(result):
    page = simulation_page.render([result])
    svg = base64.b64decode(re.search(r'alt="The arena" src="[^,]*,([^"]*)', page)[1]).decode()
    shown = set(re.findall(r">(\w+@[^<]*)<", svg))
    assert result.winner in shown
    assert sorted(result.team(name).kind for name in shown) == sorted(
        {team.kind for team in result.teams}
    )


def test_user_text_is_shown_as_written():
    name = "<script>[bold]"
    dag = graph("ab ac", a=0)
    result = simulated([Solo()], tasks=SwarmGraph(swarm=name), graphs={name: dag}, detail=True)
    page = simulation_page.render([result])
    assert "<script>" not in page
    assert "&lt;script&gt;[bold]" in page
    assert name in printed(result)
    assert "Best score" not in page + printed(result)


def test_a_timeline_shows_each_step_once_and_one_at_a_time_in_a_seat():
    tasks = Synthetic(count=1, steps=200, steps_spread=0)
    run = simulated([Recursive(agents=6)], tasks=tasks, runs=1, detail=True).timeline
    assert len(run.spans) == run.steps == 200
    assert {span.seat for span in run.spans} == set(range(6))
    for seat in range(6):
        times = [time for s in run.spans if s.seat == seat for time in (s.start, s.end)]
        assert times == sorted(times)
