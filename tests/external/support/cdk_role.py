"""The bundled handler's role as it was deployed, judged by ministack's IAM evaluator.

The evaluator is called directly, because ministack's SimulatePrincipalPolicy drops condition keys.
"""

from ministack.core.iam_evaluator import EvalContext, evaluate, parse_policy_document

from support.offline import ACCOUNT, REGION


def action_of(call):
    return f"{call['service']}:{call['api']}"


class Role:
    def __init__(self, aws, stack):
        function = aws.client("lambda").get_function_configuration(FunctionName=aws.resources(stack)["EcsDeltaHandler"])
        self.arn = function["Role"]
        iam, name = aws.client("iam"), self.arn.split("/")[-1]
        documents = [
            iam.get_role_policy(RoleName=name, PolicyName=policy)["PolicyDocument"]
            for policy in iam.list_role_policies(RoleName=name)["PolicyNames"]
        ]
        for attached in iam.list_attached_role_policies(RoleName=name)["AttachedPolicies"]:
            policy = {"PolicyArn": attached["PolicyArn"]}
            version = iam.get_policy(**policy)["Policy"]["DefaultVersionId"]
            documents.append(iam.get_policy_version(**policy, VersionId=version)["PolicyVersion"]["Document"])
        self.policies = [parse_policy_document(document) for document in documents]

    def allows(self, action, resource, keys):
        context = EvalContext(self.arn, "AssumedRole", ACCOUNT, action, resource, REGION, service_context=keys)
        return evaluate(context, self.policies).decision == "Allow"

    def may_pass(self, role_arn):
        return self.allows("iam:PassRole", role_arn, {"iam:passedtoservice": "ecs-tasks.amazonaws.com"})

    def denied(self, calls, service_arn, application="none", listener="none"):
        """The actions among the simulator's calls that it may not take on this service, its group or its listener."""
        prefix, _, path = service_arn.partition(":service/")
        keys = {"ecs:cluster": f"{prefix}:cluster/{path.split('/')[0]}"}
        by_service = {
            "ecs": service_arn,
            "codedeploy": f"arn:aws:codedeploy:{REGION}:{ACCOUNT}:deploymentgroup:{application}/web",
            "elasticloadbalancing": listener,
        }
        by_api = {
            "CreateListener": listener.replace(":listener/", ":loadbalancer/").rpartition("/")[0],
            "DescribeServiceDeployments": f"{prefix}:service-deployment/{path}/1",
            "DescribeServiceRevisions": f"{prefix}:service-revision/{path}/1",
        }

        def resource(call):
            return by_api.get(call["api"]) or by_service.get(call["service"], "*")

        return {action_of(call) for call in calls if not self.allows(action_of(call), resource(call), keys)}
