import json
from pathlib import Path

import pytest
from sample import BUGGY, finding, reproduction

SCHEMAS = Path(__file__).parents[1] / "tools/sarif/node_modules/@microsoft/jest-sarif/lib/schemas"


def sarif(project):
    return json.loads(project.run("show", "--format", "sarif").stdout)


def result(project, rule):
    (found,) = [each for each in sarif(project)["runs"][0]["results"] if each["ruleId"] == rule]
    return found


def place(found):
    physical = found["locations"][0]["physicalLocation"]
    return physical["artifactLocation"]["uri"], physical["region"]["startLine"]


def overrule_a_drop(project):
    project.commit({"sql/clean up é.sql": "DROP TABLE orders;\n"})
    id = project.check("--no-run").id_of("dangerous_operation")
    assert project.run("decide", "--overrule", id, "--reason", "It is unused.", config=False).returncode == 0


def test_a_finding_is_an_error_at_its_line(rejected):
    found = result(rejected, "finding_confirmed")
    assert (found["level"], place(found)) == ("error", ("shop.py", 7))
    assert "{{0}}" in found["message"]["text"] and "](" not in found["message"]["text"]


@pytest.mark.slow
def test_a_fingerprint_survives_moved_lines(project):
    seen = []
    for padding in (0, 3):
        project.commit({"shop.py": "# moved\n" * padding + BUGGY})
        project.reviewer("openai", findings=[finding(line=7 + padding, reproduction=reproduction())])
        project.review()
        seen.append(result(project, "finding_confirmed"))
    assert seen[0]["partialFingerprints"] == seen[1]["partialFingerprints"]
    assert [place(found)[1] for found in seen] == [7, 10]


def test_an_overruled_objection_leaves_no_alert(bare):
    overrule_a_drop(bare)
    assert "dangerous_operation" not in json.dumps(sarif(bare))


def test_it_has_what_code_scanning_requires(bare):
    bare.commit({"sql/clean up é.sql": "DROP TABLE orders;\n"})
    bare.check("--no-run")
    assert place(result(bare, "dangerous_operation")) == ("sql/clean%20up%20%C3%A9.sql", 1)
    bare.outcome("check", "--base", "HEAD", "--no-run")
    (run,) = json.loads(bare.run("show", "--format", "sarif").stdout)["runs"]
    (rule,), (found,) = run["tool"]["driver"]["rules"], run["results"]
    assert rule["id"] == "empty_change" and all(rule[key]["text"] for key in ("fullDescription", "help"))
    region = found["locations"][0]["physicalLocation"]["region"]
    assert {*region} == {
        "startLine",
        "startColumn",
        "endLine",
        "endColumn",
    }
    assert found["partialFingerprints"]["primaryLocationLineHash"]


@pytest.mark.slow
def test_it_is_valid_by_the_schema(rejected, rewritten, bare):
    if not SCHEMAS.exists():
        pytest.skip("the SARIF schema is not installed: `make tools`")
    from jsonschema import Draft7Validator

    validator = Draft7Validator(json.loads((SCHEMAS / "sarif-2.1.0-rtm.5.json").read_bytes()))
    overrule_a_drop(bare)
    for project in (bare, rewritten, rejected):
        validator.validate(log := sarif(project))
    log["runs"][0]["results"][0]["level"] = "fatal"
    assert not validator.is_valid(log)
