name: ecs-delta plan
description: Shows what a pull request will do to ECS services, in one comment that stays up to date.
branding:
  icon: git-pull-request
  color: orange

inputs:
  after:
    description: The template to deploy, or a cdk.out folder.
    required: true
  before:
    description: The deployed template or cdk.out folder. The default is `after` as the base branch has it.
  stack:
    description: A deployed stack to compare with, instead of `before`. It needs AWS credentials.
  parameters:
    description: A file of parameter values.
  config-env:
    description: The environment to take from a samconfig.
  arguments:
    description: More arguments for `ecs-delta plan`, one a line, such as `--parameter=Image=shop:42`.
  fail-on:
    description: What fails the check. Any of `refuse`, `replace` and `delete`, or `nothing`.
    default: refuse
  package:
    description: A wheel, a folder of wheels, or `ecs-delta==VERSION`. The default is the `ecs-delta` on the PATH.
  comment-key:
    description: Plans with the same key share a comment. The default differs by template, stack, parameter file and environment.
  token:
    description: The token that comments. It needs `pull-requests` write permission.
    default: ${{ github.token }}

outputs:
  has-changes:
    description: Whether any entry's action is other than `none`, as `true` or `false`.
    value: ${{ steps.plan.outputs.has-changes }}
  json-file:
    description: The path of the plan as JSON.
    value: ${{ steps.plan.outputs.json-file }}
  comment-url:
    description: The comment's address, or nothing if there is no comment.
    value: ${{ steps.plan.outputs.comment-url }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: ">=3.11"
        update-environment: false
    - id: plan
      shell: bash
      # Inputs travel in the environment, so the shell never reads one. -P keeps Python from importing the pull
      # request's own files.
      run: '"$PYTHON" -P -X utf8 -m action'
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        PYTHONPATH: ${{ github.action_path }}
        INPUT_AFTER: ${{ inputs.after }}
        INPUT_BEFORE: ${{ inputs.before }}
        INPUT_STACK: ${{ inputs.stack }}
        INPUT_PARAMETERS: ${{ inputs.parameters }}
        INPUT_CONFIG_ENV: ${{ inputs.config-env }}
        INPUT_ARGUMENTS: ${{ inputs.arguments }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_PACKAGE: ${{ inputs.package }}
        INPUT_COMMENT_KEY: ${{ inputs.comment-key }}
        INPUT_TOKEN: ${{ inputs.token }}
