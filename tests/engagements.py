"""The paperwork of a sample engagement around the change in sample.py."""

import json

CRITERIA = """\
---
engagement: free-shipping
domain: dev
size: {size}
ux_heavy: false
tools_required: [git]
---

## Scope
Shipping costs in the shop.

## Deliverables expected
- shop.py

## Done when
- An order of 80 ships free. `test: test_shop.py::test_shipping`
- Totals of 2 prices still add up. `test: test_shop.py::test_total`
"""
HANDOFF = """\
# Handoff

## 1. Diff summary
Adds `shipping` to `shop.py:5`. The API still answers application/json, and/or nothing.

## 2. Deliverable manifest
- `shop.py`

## 3. Criteria trace
| # | Evidence |
| --- | --- |
| crit-1 | test_shop.py:8 |

## 4. Executor reports
One specialist did the work.

### 4a. Cross-validation
- `shop.py:6` says "Free from 50 upwards."

## 5. Validation log
- code-reviewer: approved

## 7. Self-acceptance
- crit-1 is not tested at exactly 50.
- Negative amounts are charged like small ones.

## 8. Deploy log
Not deployed.

## 9. Docs diff
None.

## 10. Iteration counter
1

## 11. Known deferrals
Rates by region, in `rates/regions.py`.
"""
RESULT = "validation-outputs/code-reviewer-iter-1-20260101.json"


def paperwork(tier):
    """By name within the folder."""
    files = {"criteria.md": CRITERIA.format(size=tier), "handoff.md": HANDOFF}
    if tier != "S":
        files[RESULT] = json.dumps({"status": "approved", "findings": []})
        files["executor-reports/backend.md"] = "# Backend\n\nServes crit-1.\n"
    if tier == "L":
        files |= {"tasks/INDEX.md": "- 1.md\n", "tasks/1.md": "Write shipping.\n"}
    return files


def in_folder(files):
    return {f"engagement/{name}": content for name, content in files.items()}
