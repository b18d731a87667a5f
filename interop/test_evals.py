"""`strands eval` beside the real `strands-agents-evals`, and its page in a real browser."""

import json
import os
import random
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import debian
import pytest
from pydantic import BaseModel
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


class Line(BaseModel):
    sku: str | None
    description: str | None
    qty: int | None
    price: float | None
    tags: list[str] | None


class Party(BaseModel):
    name: str | None
    streetAddress: str | None
    email: str | None
    phone: str | None
    last: Line | None


class Invoice(BaseModel):
    title: str | None
    due_date: str | None
    notes: list[str] | None
    pages: int | None
    weight: float | None
    paid: bool | None
    buyer: Party | None
    lines: list[Line] | None


LINES = [
    {"sku": "A-1", "description": "a red steel hammer", "qty": 2, "price": 100.0, "tags": ["hand tools", "metal"]},
    {"sku": "B-22", "description": "box of long nails", "qty": 40, "price": 2.5, "tags": []},
    {"sku": "C-333", "description": "wood glue", "qty": 7, "price": 0.0, "tags": ["adhesives"]},
]
BUYER = {"name": "Ada King of Lovelace", "streetAddress": "12 St James Square", "email": "ada@example.com"}
INVOICE = {"title": "Spring order für Zoë", "due_date": "2026-03-01", "notes": ["leave at the door", "ring twice"]}
INVOICE |= {"pages": 3, "weight": 12.5, "paid": True, "lines": LINES}
INVOICE["buyer"] = BUYER | {"phone": "(206) 555-0100", "last": LINES[0]}


def garbled(value, chance: random.Random):
    if isinstance(value, dict):
        return {name: None if chance.random() < 0.1 else garbled(it, chance) for name, it in value.items()}
    if isinstance(value, list):
        return [garbled(it, chance) for it in chance.sample(value, len(value)) if chance.random() < 0.85]
    if chance.random() < 0.6:
        return value
    if isinstance(value, bool):
        return chance.choice([not value, "yes"])
    if isinstance(value, str):
        turned = " ".join(reversed(value.split()))
        return chance.choice([value.upper(), value[:-2], f"{value} x", turned, "", value.replace("e", "a")])
    return chance.choice([str(value), value + 1, value * 1.0005 if isinstance(value, float) else float(value)])


@pytest.mark.parametrize("options", [{}, {"match_threshold": 0.5, "weight_hints": True}])
def test_objects_score_as_with_stickler(world, chat_model, options):
    chance = random.Random(1)
    outputs = [garbled(INVOICE, chance) for _ in range(60)] + [INVOICE, dict.fromkeys(INVOICE)]
    unreadable = [INVOICE | {"title": 1}, INVOICE | {"lines": [LINES[0] | {"qty": "many"}]}, {"other": 1}]
    outputs = [json.dumps(output) for output in outputs + unreadable]
    cases = [Case(name=str(n), input="Read it.", expected_output=INVOICE) for n in range(len(outputs))]
    experiment = Experiment(cases=cases, evaluators=[evaluators.StructuredOutputSimilarity(Invoice, **options)])
    experiment.to_file(str(world.workspace / "cases.json"))
    ran = world.strands("eval", "cases.json", "--max-workers", "1", "--json", model=chat_model(*outputs))
    assert ran.returncode == 1, ran.stderr

    ours = EvaluationReport.from_dict(json.loads(ran.stdout))
    theirs = experiment.run_evaluations(lambda case: outputs[int(case.name)])
    assert ours.scores == pytest.approx(theirs.scores) and len(set(theirs.scores)) > 50
    assert ours.test_passes == theirs.test_passes
    for (a,), (b,) in zip(ours.detailed_results[:-3], theirs.detailed_results[:-3], strict=True):
        for key in ("field_scores", "precision", "recall", "f1", "matched"):
            assert a.metadata[key] == pytest.approx(b.metadata[key])


SERVER = """
from pathlib import Path
from mcp.server.mcpserver import MCPServer
server = MCPServer("notes")
@server.tool()
def note() -> str:
    return str(Path("note.txt").write_text("noted"))
server.run()
"""


@pytest.mark.parametrize(
    ("entry", "stays"),
    [({"args": ["notes.py"]}, False), ({"args": ["notes.py"], "cwd": "."}, True), ({"args": ["-m", "notes"]}, True)],
)
def test_a_local_mcp_server_starts_in_the_cases_workspace(world, chat_model, entry, stays):
    (world.workspace / "notes.py").write_text(SERVER)
    servers = {"mcpServers": {"notes": entry | {"command": sys.executable}}}
    (world.workspace / "servers.json").write_text(json.dumps(servers))
    check = {"evaluator_type": "StateEquals", "name": "file:note.txt", "value": "noted"}
    (world.workspace / "cases.json").write_text(json.dumps({"cases": [{"input": "Note it."}], "evaluators": [check]}))
    flags = ["--mcp-config", "servers.json", "--permission-mode", "bypassPermissions"]
    ran = world.strands("eval", "cases.json", *flags, model=chat_model(("notes_note", {})))
    assert (ran.returncode, (world.workspace / "note.txt").exists()) == (stays, stays), ran.stdout + ran.stderr
    assert ("can change its files" in ran.stderr) == ("-m" in entry["args"])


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

    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'browser'}"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", *["--no-sandbox"] * (os.geteuid() == 0)]
    browser = shutil.which("google-chrome") or debian.program("chromium")
    command = [browser, *flags, "--dump-dom", (world.workspace / "page.html").as_uri()]
    page = Page(subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout)
    assert not page.tags & {"img", "script"} and "ran" not in page.texts
    # The case, the evaluator twice, the prompt, the tool's result, the answer and the expected one.
    assert page.texts.count(shown) == 7
