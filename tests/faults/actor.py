"""A scripted reviewer or writer: actor.py STAGE_FOLDER. It says what it was asked, and acts on its cue."""

import json
import os
import sys

stage = sys.argv[1]


def read(path):
    with open(path) as file:  # noqa: PTH123, since importing pathlib would double the cost of a call
        return json.load(file)


request, script = read(os.environ["DEMUR_REQUEST"]), read(f"{stage}/script.json")
name = request.get("phase") or request["role"]
call = f"{name}-{request['seat']}-{request['attempt']}.{request['pass']}"
# The child that every call leaves behind is for demur to end.
if os.system(f"echo paid {call} >{stage}/told; sleep 600 >/dev/null 2>&1 & set -- {call}; . {stage}/cue.sh"):
    sys.exit(1)

report = {"nonce": request["nonce"], "status": "COMPLETE"}
if request["role"] == "write":
    report |= {"summary": "Done.", **script.get(f"{name} report", {})}
    for path, text in script.get(name, {}).items():
        with open(path, "w") as file:  # noqa: PTH123
            file.write(text)
elif request["role"] == "verify":
    report |= {"coverage_gaps": [], "rulings": [{"id": each["id"], **script[name]} for each in request["candidates"]]}
else:
    findings = script.get("discover" if name == "mend" else name, []) if request["seat"] == "R1" else []
    report |= {"coverage_gaps": [], "files_read": request["files"], "findings": findings}
    report |= {"cheats": script["cheats"]} if name == "review-test" else {}
print(json.dumps(report))
