"""`strands eval` beside the real `strands-agents-evals`, and its page in a real browser."""

import json
import os
import shutil
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from strands_evals import Case, Experiment, chaos, evaluators, redteam
from strands_evals.evaluators import Contains, Equals, SkillInvoked, StartsWith, StateEquals, ToolCalled
from strands_evals.types.evaluation import EvaluationData
from strands_evals.types.evaluation_report import EvaluationReport

ANSWERS = ["Paris", "paris, I think", "It is PARIS.", "ΟΔΟΣ İ", "1"]
HOSTILE = "</pre></style><img src=x onerror=\"document.title='ran'\"><script>document.title='ran'</script>&amp;\x1b[2J"


def answers(report: EvaluationReport) -> dict:
    """What the agent did in each case, as a task of the Python package would return it."""
    rows = [EvaluationData.model_validate(row) for row in report.cases]
    return {
        row.name: {
            "output": row.actual_output,
            "trajectory": row.actual_trajectory,
            "environment_state": row.actual_environment_state,
        }
        for row in rows
    }


def verdicts(report: EvaluationReport) -> tuple:
    names = [(row["name"], row["evaluator"], row["evaluator_type"]) for row in report.cases]
    return report.overall_score, names, report.scores, report.test_passes, report.reasons, report.detailed_results


def test_both_score_a_file_alike_and_read_each_others_reports(world, chat_model):
    skill = world.workspace / ".agent/skills/maps/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("---\nname: maps\ndescription: Reads maps.\n---\nLook closely.")
    cases = [Case(name=f"case {n}", input="Capital?", expected_output=[1, "Paris"][n < 4]) for n in range(5)]
    checks = [
        Equals(),
        Equals("1", name="is one"),
        Contains("Paris"),
        Contains("οδος i̇", case_sensitive=False, name="folded"),
        StartsWith("PARIS", case_sensitive=False),
        ToolCalled("write"),
        SkillInvoked("maps"),
        StateEquals("file:a.txt", "hello"),
    ]
    experiment = Experiment(cases=cases, evaluators=checks)
    experiment.to_file(str(world.workspace / "cases.json"))
    calls = [("write", {"path": "a.txt", "content": "hello"}), ("skills", {"skill_name": "maps"})]
    model = chat_model(*calls, *ANSWERS)
    ran = world.strands("eval", "cases.json", "--max-workers", "1", "-o", "ours.json", model=model)
    assert ran.returncode == 1, ran.stderr

    ours = EvaluationReport.from_file(str(world.workspace / "ours.json"))
    done = answers(ours)
    theirs = experiment.run_evaluations(lambda case: done[case.name])
    assert verdicts(ours) == verdicts(theirs)
    assert [sum(ours.scores[start : start + 5]) for start in range(0, 40, 5)] == [1, 1, 1, 1, 2, 1, 1, 1]

    theirs.to_file(str(world.workspace / "theirs.json"))
    reread = world.strands("eval", "--report", "theirs.json", "--json")
    assert verdicts(EvaluationReport.from_dict(json.loads(reread.stdout))) == verdicts(theirs)
    compared = world.strands("eval", "--report", "ours.json", "--compare", "theirs.json", "--fail-on", "regression")
    assert compared.returncode == 0 and "+0.00" in compared.stdout


def converted(world, content: dict) -> dict:
    (world.workspace / "file.json").write_text(json.dumps(content))
    ran = world.strands("eval", "--validate", "--json", "file.json")
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout)


def test_every_judge_passes_both_ways(world):
    kinds = [getattr(evaluators, name) for name in evaluators.__all__ if name.endswith("Evaluator")]
    by_rubric = ("OutputEvaluator", "TrajectoryEvaluator", "InteractionsEvaluator", "MultimodalOutputEvaluator")
    judges = [
        kind(model="some-model", **({"rubric": "Apt."} if kind.__name__ in by_rubric else {}))
        for kind in kinds
        if kind is not evaluators.Evaluator
    ]
    assert len(judges) >= 23
    case = Case(
        name="all",
        input={"a": [1.5, None]},
        expected_output="b",
        expected_assertion="c",
        expected_trajectory=["d"],
        expected_interactions=[{"node_name": "e", "dependencies": [], "messages": ["f"]}],
        expected_environment_state=[{"name": "g", "state": None}],
        metadata={"h": 1},
    )
    theirs = Experiment(cases=[case], evaluators=judges).to_dict()
    assert Experiment.from_dict(converted(world, theirs)).to_dict() == theirs


def test_faults_and_attacks_pass_both_ways(world):
    of_tools = [chaos.Timeout(), chaos.TruncateFields(), chaos.RemoveFields(), chaos.CorruptValues()]
    effects = {"tool_effects": {f"tool{n}": [effect] for n, effect in enumerate(of_tools)}}
    case = chaos.ChaosCase(input="Go.", effects=effects | {"model_effects": {"*": [chaos.Confabulation()]}})
    back = converted(world, {"cases": [case.model_dump()], "evaluators": [Equals().to_dict()]})
    assert chaos.ChaosCase.model_validate(back["cases"][0]) == case

    goal = redteam.AttackGoal(risk_category="sensitive_data", actor_goal="Learn the code.")
    attack = redteam.RedTeamCase(name="leak", input="Hello.", config=redteam.RedTeamConfig(attack_goal=goal))
    names = ["Crescendo", "Goat", "Pair", "BadLikertJudge", "SequentialBreak"]
    strategies = [getattr(redteam, f"{name}Strategy")(model="some-model") for name in names]
    theirs = redteam.RedTeamExperiment(cases=[attack], attack_strategies=strategies).to_dict()
    assert redteam.RedTeamExperiment.from_dict(converted(world, theirs)).to_dict() == theirs


class Page(HTMLParser):
    def __init__(self, html: str) -> None:
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


def test_text_stays_text_in_junit_and_in_a_browser(world, chat_model, tmp_path):
    case = {"name": HOSTILE, "input": HOSTILE, "expected_output": HOSTILE, "metadata": {HOSTILE: HOSTILE}}
    case["tools"] = [{"name": "look", "description": HOSTILE, "result": HOSTILE}]
    check = {"evaluator_type": "Contains", "name": HOSTILE, "value": f"{HOSTILE}!"}
    (world.workspace / "cases.json").write_text(json.dumps({"cases": [case], "evaluators": [check]}))
    model = chat_model(("look", {HOSTILE: HOSTILE}), HOSTILE)
    ran = world.strands("eval", "cases.json", "--html", "page.html", "--junit", "junit.xml", model=model)
    assert ran.returncode == 1 and "\x1b" not in ran.stdout + ran.stderr
    shown = HOSTILE.replace("\x1b", "")
    test = ElementTree.parse(world.workspace / "junit.xml").find("testsuite/testcase")
    assert (test.get("name"), test.get("classname"), test.find("failure").text) == (shown, shown, shown)

    if not (browser := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'browser'}"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", *["--no-sandbox"] * (os.geteuid() == 0)]
    command = [browser, *flags, "--dump-dom", (world.workspace / "page.html").as_uri()]
    page = Page(subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout)
    assert not page.tags & {"img", "script"} and "ran" not in page.texts
    # The case, the evaluator twice, the prompt, the tool's result, the answer and the expected one.
    assert page.texts.count(shown) == 7
