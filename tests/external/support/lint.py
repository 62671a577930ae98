"""cfn-lint, with our registry type's schema."""

from support.paths import CFN_LINT, SCHEMA, built
from support.processes import run


def cfn_lint(env, *arguments, succeeds=True):
    return run(built(CFN_LINT), "--registry-schemas", SCHEMA.parent, *arguments, env=env, succeeds=succeeds)
