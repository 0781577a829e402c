# Reviews each merge request, and hears `/demur ...` in its comments. Include this file in .gitlab-ci.yml.
#
# A merge request's own pipeline runs whatever its author wrote, so this job runs on the default branch, where the
# protected variables are. A webhook for merge request and comment events starts it:
#   https://HOST/api/v4/projects/ID/ref/DEFAULT_BRANCH/trigger/pipeline?token=TRIGGER_TOKEN
demur:
  image: python:3.13 # with your project's toolchain; tests that open a socket need a privileged runner
  rules:
    - if: $CI_PIPELINE_SOURCE == "trigger" && $CI_COMMIT_REF_NAME == $CI_DEFAULT_BRANCH
  needs: []
  inherit:
    default: false
  resource_group: demur
  timeout: 1h
  variables:
    GIT_DEPTH: "0"
    DEMUR_SOURCE: ""
  before_script:
    # Every comment starts a pipeline. One that is no command ends here, so that it holds up no review.
    - |
      grep -Eiq '"object_kind": ?"merge_request"|"note": ?"(\\[nrt]| )*/demur' "$TRIGGER_PAYLOAD" || exit 0
    - apt-get update --quiet && apt-get install --quiet --yes bubblewrap
  script:
    - tools=$(mktemp -d) && python3 -I -m venv "$tools"
    - '"$tools/bin/pip" install --quiet "git+${DEMUR_SOURCE:?set it to the git URL of demur}"'
    - '"$tools/bin/demur" ci'
