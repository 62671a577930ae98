"""Asks AWS the questions that no public source settles."""

from live.probes import cloudformation, code_deploy, controllers, listeners, ownership, rollouts, services

CHECKS = [
    *rollouts.CHECKS,
    *code_deploy.CHECKS,
    *controllers.CHECKS,
    *services.CHECKS,
    *listeners.CHECKS,
    *cloudformation.CHECKS,
    *ownership.CHECKS,
]

NOT_PROBED = {
    "Do Spot interruptions count as failed tasks?": "We know of no way to cause one on Fargate.",
    "Do gateway connectors start a deployment?": "One could expose a task, through resources that we cannot clean up.",
    "Which actions does a release rewrite?": "No probe is written yet.",
    "Is `MutualAuthentication` replaced whole?": "The suite makes no certificate or trust store.",
    "How is a header attribute reset?": "No probe is written yet.",
    "Is the wait between a registry type's callbacks billed?": "Only the bill shows it.",
}
