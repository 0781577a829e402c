"""The demo's reviewer, for the `command` backend. It asks no model: it answers with the findings in a file."""

import json
import os
import sys
from pathlib import Path

if __name__ == "__main__":
    request = json.loads(Path(os.environ["DEMUR_REQUEST"]).read_bytes())
    findings = json.loads(Path(sys.argv[1]).read_bytes())
    report = {"nonce": request["nonce"], "status": "COMPLETE", "coverage_gaps": []}
    print(json.dumps(report | {"files_read": request["files"], "findings": findings}))
