"""Goals about cost together with conditions, choices, teachers, budgets and `validate = none`."""

import pytest

from benchmarks.scores.jobs import job as imbalanced_job
from tests.optimize.test_cost_goals import CALL, SPEC, key, reply, write
from tests.support.panel import number, section
from tests.support.server import completion

pytestmark = pytest.mark.slow

SINGLE = 'as_good_as = "single"\n'
VOTERS = "stages = [voters()]"
BODY = SPEC[SPEC.index("  panel = ") : SPEC.index("}\noptimize")]
PANEL = {"tiny": (1, 0.5), "small": (1.5, 0.6), "medium": (3, 0.7), "big": (60, 0.97)}


def job(project, server, settings, spec=SPEC, rows=120, answer=None):
    write(project, server, settings, spec, PANEL, rows)
    server.answer = answer or server.answer
    return project.swarm("optimize s.swarm --json")


def with_body(*lines):
    return SPEC.replace(BODY, "\n".join(lines) + "\n")


def limit(price):
    return f"subject_to = {{{{ usd <= {price * CALL:.9f} }}}}\n"


def untaught(call):
    return reply(call.body["model"], number(call), PANEL)


def test_a_vote_of_one_that_answers_otherwise_is_not_taken_for_its_voter(project, server):
    spec = SPEC.replace("~> vote", "~> vote when {{ input.n % 2 }}").replace("Cascade", "Majority")
    report = job(project, server, f'as_good_as = "panel[3]"\n{VOTERS}', spec).json
    assert report["kept"] == "big" and report["as_good"] is False and not report["written"]


def test_a_graph_that_is_far_over_the_limit_on_the_test_rows_is_not_written(project, server):
    def answer(call):
        return completion(untaught(call), usage=(10, 2000 if number(call) >= 1000 else 2))

    rows = 'train = "quiz.jsonl"\ntest = rows("fresh.jsonl", limit = 30)'
    spec = SPEC.replace('data = "quiz.jsonl"', rows)
    done = job(project, server, limit(1.5) + VOTERS, spec, answer=answer)
    done.failed_with("doesn't meet `subject_to` on the test rows")
    assert not (project.folder / "s.swarm.lock").exists()


def test_the_tolerance_is_given_up_from_the_best_version_and_only_once(project, server):
    spec = with_body("a = Answer(model = choose(medium, big))", "output a")
    report = job(project, server, f"{SINGLE}tolerance = 0.4\nstages = [choices()]", spec, 200).json
    assert report["kept"] == "start" and report["gains"] == []
    assert report["test"]["single"]["usd_per_row"] == pytest.approx(60 * CALL)
    assert report["loss_ruled_out"] > 0.2 and report["pays_back_after_rows"] is None


@pytest.mark.parametrize("goal", [limit(1.2), "as_good_as = 0.3\n"])
def test_with_no_validation_rows_a_later_stage_does_not_undo_the_goal(project, server, goal):
    def answer(call):
        text = key(number(call)) if call.shown else untaught(call)
        return completion(text, usage=(10 + 50 * len(call.shown), 2))

    report = job(project, server, f"{goal}validate = none", answer=answer).json
    assert report["kept"] == "tiny" and report["written"]
    assert "what demos() found is left out" in str(report["notes"])


def test_with_no_validation_rows_every_stage_that_changed_the_graph_is_named(project, server):
    def answer(call):
        return key(number(call)) if call.shown else untaught(call)

    report = job(project, server, f"{limit(1.2)}validate = none", answer=answer).json
    assert "The change came from voters() and demos()." in report["verdict"]


def test_a_budget_too_small_to_find_the_best_agent_still_gives_a_verdict(project, server):
    spec = SPEC.replace("~>", "->").replace("Cascade", "Majority")
    done = job(project, server, f"{SINGLE}max_calls = 350\nvalidate = none\nstages = []", spec)
    assert done.code == 0 and done.json["as_good"] is None
    assert done.json["verdict"].startswith("`as_good_as` was not checked")


def test_a_risk_that_saves_nothing_is_not_recommended(project, server):
    spec = SPEC.replace("~>", "->").replace("Cascade", "Majority")
    verdict = job(project, server, f"{SINGLE}stages = []", spec, rows=40).json["verdict"]
    assert "not clearly cheaper" in verdict and "Commit" not in verdict


VOTER_WITH_A_CHOICE = with_body(
    "panel = [Answer(model = tiny), Answer(model = choose(medium, big))]",
    "vote = decide.Cascade()\npanel ~> vote\noutput vote",
)


@pytest.mark.parametrize("top", ["", "let m = choose(medium, big)\n"])
def test_a_rule_is_dropped_when_a_choice_changes_its_voters(project, server, top):
    spec = VOTER_WITH_A_CHOICE.replace("choose(medium, big)", "m") if top else VOTER_WITH_A_CHOICE
    spec = spec.replace("swarm Quiz", f"{top}swarm Quiz")
    report = job(project, server, "stages = [voters(), choices()]", spec, 200).json
    assert "big" in report["kept"] and "vote" not in section(project).get("nodes", {})


def test_a_stage_whose_proposal_was_passed_over_gets_no_credit(project, server):
    settings = f"{SINGLE}stages = [voters(), choices()]"
    report = job(project, server, settings, VOTER_WITH_A_CHOICE, 200).json
    assert report["kept"] == "medium" and [gain["stage"] for gain in report["gains"]] == ["voters"]


def test_a_rule_is_stale_once_its_models_have_changed_places(project, server):
    job(project, server, SINGLE + VOTERS)
    project.ok("check s.swarm")
    project.write(
        "s.swarm",
        project.read("s.swarm").replace("tiny, small, medium, big", "big, small, medium, tiny"),
    )
    project.swarm("eval s.swarm").failed_with("is stale: the rule of `vote` was learned with")


def test_a_cascade_that_no_wave_asks_is_not_surveyed(project, server):
    spec = with_body(
        "dear = [Answer(model = m) for m in [big, small, medium]]",
        "inner = decide.Cascade()\ncheap = Answer(model = tiny)\nvote = decide.Cascade()",
        "dear -> inner -> vote\ncheap -> vote\noutput vote",
    )
    report = job(project, server, limit(1.2) + VOTERS, spec).json
    assert report["kept"] == "tiny" and list(section(project)["nodes"]) == ["vote"]


@pytest.mark.parametrize("options", ["tiny, big", "big, tiny"])
def test_a_node_that_is_the_teacher_under_one_option_shares_its_call(project, server, options):
    spec = with_body("a = Answer(model = m)", "output a")
    spec = spec.replace("swarm Quiz", f"let m = choose({options})\nswarm Quiz")
    spec = spec.replace("answer: Word", "answer: Word = Answer(model = big)")
    report = job(project, server, SINGLE, spec, 60, lambda call: key(call.number)).json
    assert report["test"]["optimized"]["score"] == 1
    assert sum(call.body["model"] == "big" for call in server.calls) == 60


@pytest.mark.parametrize("rows", [60, 80, 100])
def test_a_dear_agent_that_knows_what_no_other_does_is_found_on_few_rows(project, server, rows):
    write(project, server, SINGLE + VOTERS, rows=rows)
    assert project.load().optimize().tested["single"].about == "panel[4] (big) alone"


def test_the_best_single_agent_may_be_a_later_option(project, server):
    spec = with_body(
        "panel = [Answer(model = m) for m in [tiny, small]]",
        "last = Answer(model = choose(medium, big))",
        "vote = decide.Cascade()",
        "panel, last ~> vote",
        "output vote",
    )
    report = job(project, server, SINGLE, spec, 300).json
    assert report["test"]["single"]["score"] > 0.9 and report["test"]["optimized"]["score"] > 0.85


def good_once_taught(call):
    """Untaught, the cheapest model is the best."""
    taught, untaught = {"tiny": (0, 0.6), "big": (0, 0.97)}, {"tiny": (0, 0.4), "big": (0, 0.1)}
    model = "tiny" if call.body["model"] == "tiny" else "big"
    return reply(model, number(call), taught if call.shown else untaught)


def test_the_best_single_agent_is_the_best_once_taught(project, server):
    report = job(project, server, SINGLE, answer=good_once_taught).json
    assert report["test"]["single"]["score"] > 0.85 and report["test"]["optimized"]["score"] > 0.85


def test_demonstrations_outlast_a_limit_that_voters_can_still_meet(project, server):
    settings = "subject_to = {{ calls <= 1.2 }}\nstages = [demos(), voters()]"
    report = job(project, server, settings, answer=good_once_taught).json
    assert report["test"]["optimized"]["score"] > 0.85
    assert report["test"]["optimized"]["calls_per_row"] <= 1.2


def test_the_lock_file_lists_the_edges_between_agents_too(project, server):
    spec = SPEC.replace("{ prompt =", "{ gather heard: Word\nprompt =")
    spec = spec.replace("  panel ~> vote", "  panel ~> panel\n  panel ~> vote")
    job(project, server, SINGLE + VOTERS, spec)
    assert len(section(project)["edges"]) == 4 * 3 + 4


def test_keeping_the_agent_that_seems_best_is_no_proof_of_being_as_good(project, server):
    report = job(project, server, SINGLE + VOTERS, SPEC.replace("Cascade", "Majority")).json
    assert (report["kept"], report["as_good"], report["written"]) == ("big", None, True)


def test_demonstrations_that_suit_one_voter_are_not_forced_on_the_others(project, server):
    def answer(call):
        """The cheapest model does best with many demonstrations, and the others with few."""
        model, n, few = call.body["model"], number(call), len(call.shown) <= 3
        if not call.shown:
            return good_once_taught(call)
        knows = (0.5 if few else 0.62) if model == "tiny" else (0.97 if few else 0.5)
        return reply(model, n, {model: (0, knows)})

    report = job(project, server, SINGLE, rows=300, answer=answer).json
    assert report["test"]["optimized"]["score"] > 0.85


@pytest.mark.parametrize("seed", [0, 1])
def test_an_agent_that_shines_on_hard_rows_is_not_assumed_to_get_the_easy_ones(seed):
    """Keen agents are right on 0.81 of the rows, and as often on those that blunt ones fail."""
    result, _ = imbalanced_job(seed, "accuracy", "Vote", count=400)
    keen = [p.score for p in result.frontiers[0].points if p.name.startswith("keens")]
    assert max(keen) < 0.88 and result.kept.name.startswith("a vote of")
