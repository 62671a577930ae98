// What the bundled handler may do. template.yaml grants the same actions to the installed one.
import type { Stack } from 'aws-cdk-lib';

export interface Statement {
  readonly Effect: 'Allow';
  readonly Action: readonly string[];
  readonly Resource: readonly unknown[];
  readonly Condition?: object;
}

function allow(Action: readonly string[], Resource: readonly unknown[], Condition?: object): Statement {
  return { Effect: 'Allow', Action, Resource, Condition };
}

function arn(stack: Stack, service: string, resource: string): string {
  return `arn:${stack.partition}:${service}:${stack.region}:${stack.account}:${resource}`;
}

const inRegion = (stack: Stack) => ({ StringEquals: { 'aws:RequestedRegion': stack.region } });

/** Its logs, its hand-over to the next invocation, and look-ups that give no secret's value or image's layers. */
export function toRun(stack: Stack, functionArn: string, logGroupArn: string): Statement[] {
  return [
    allow(['logs:CreateLogStream', 'logs:PutLogEvents'], [logGroupArn]),
    allow(['lambda:InvokeFunction'], [functionArn]),
    // The service that is to be adopted may be any stack's.
    allow(
      ['cloudformation:DescribeChangeSet', 'cloudformation:DescribeStacks', 'cloudformation:GetTemplate'],
      [arn(stack, 'cloudformation', 'stack/*')],
    ),
    allow(
      [
        'cloudformation:DescribeStackResources',
        'ecs:ListClusters',
        'elasticloadbalancing:DescribeListeners',
        'elasticloadbalancing:DescribeRules',
      ],
      ['*'],
      inRegion(stack),
    ),
    // Pre-flight. A task definition may name another Region's or account's.
    allow(
      [
        'ecr:BatchGetImage',
        'ecr:DescribeImages',
        'ecr:DescribePullThroughCacheRules',
        'logs:DescribeLogStreams',
        'secretsmanager:DescribeSecret',
        'ssm:DescribeParameters',
      ],
      ['*'],
    ),
  ];
}

export function toManageServicesIn(stack: Stack, cluster: string): Statement[] {
  const all = (kind: string) => arn(stack, 'ecs', `${kind}/${cluster}/*`);
  return [
    allow(
      [
        'ecs:CreateService',
        'ecs:DeleteService',
        'ecs:DescribeServiceDeployments',
        'ecs:DescribeServiceRevisions',
        'ecs:DescribeServices',
        'ecs:ListServiceDeployments',
        'ecs:StopServiceDeployment',
        'ecs:TagResource',
        'ecs:UntagResource',
        'ecs:UpdateService',
      ],
      [all('service')],
    ),
    allow(['ecs:DescribeServiceDeployments', 'ecs:StopServiceDeployment'], [all('service-deployment')]),
    allow(['ecs:DescribeServiceRevisions'], [all('service-revision')]),
    // ListTasks is authorized against container instances, which Fargate has none of.
    allow(['ecs:DescribeTasks', 'ecs:ListTasks'], ['*'], {
      ArnEquals: { 'ecs:cluster': arn(stack, 'ecs', `cluster/${cluster}`) },
    }),
  ];
}

/** `balancer` is a full name, such as `app/shop/50dc6c495c0c9188`. */
export function toManageListenersOf(stack: Stack, balancer: string): Statement[] {
  const elb = (resource: string) => arn(stack, 'elasticloadbalancing', resource);
  return [
    allow(['elasticloadbalancing:CreateListener'], [elb(`loadbalancer/${balancer}`)]),
    allow(
      [
        'elasticloadbalancing:AddTags',
        'elasticloadbalancing:CreateRule',
        'elasticloadbalancing:DeleteListener',
        'elasticloadbalancing:DeleteRule',
        'elasticloadbalancing:ModifyListener',
        'elasticloadbalancing:ModifyListenerAttributes',
        'elasticloadbalancing:ModifyRule',
        'elasticloadbalancing:RemoveTags',
        'elasticloadbalancing:SetRulePriorities',
      ],
      [elb(`listener/${balancer}/*`), elb(`listener-rule/${balancer}/*`)],
    ),
    // IAM has no resource for these.
    allow(
      ['elasticloadbalancing:DescribeListenerAttributes', 'elasticloadbalancing:DescribeTags'],
      ['*'],
      inRegion(stack),
    ),
  ];
}

/** The handler never calls this, but the native types list it for their creates and updates. */
export function toAuthenticateWith(userPools: readonly unknown[]): Statement[] {
  return [allow(['cognito-idp:DescribeUserPoolClient'], userPools)];
}

export function toFollowCodeDeploy(stack: Stack): Statement[] {
  return [
    // The search for a service's group reads applications in batches, and one denied name fails its whole batch.
    allow(
      [
        'codedeploy:BatchGetApplications',
        'codedeploy:BatchGetDeploymentGroups',
        'codedeploy:GetDeploymentConfig',
        'codedeploy:ListDeploymentGroups',
      ],
      ['application', 'deploymentconfig', 'deploymentgroup'].map((kind) => arn(stack, 'codedeploy', `${kind}:*`)),
    ),
    // IAM has no resource for these.
    allow(
      [
        'codedeploy:ContinueDeployment',
        'codedeploy:GetDeploymentTarget',
        'codedeploy:ListApplications',
        'codedeploy:StopDeployment',
      ],
      ['*'],
      inRegion(stack),
    ),
  ];
}

export function toDeployTo(stack: Stack, application: string): Statement[] {
  return [
    allow(
      [
        'codedeploy:CreateDeployment',
        'codedeploy:GetDeployment',
        'codedeploy:GetDeploymentGroup',
        'codedeploy:ListDeployments',
      ],
      [arn(stack, 'codedeploy', `deploymentgroup:${application}/*`)],
    ),
    // The handler calls neither, but CreateDeployment checks both.
    allow(
      ['codedeploy:GetApplicationRevision', 'codedeploy:RegisterApplicationRevision'],
      [arn(stack, 'codedeploy', `application:${application}`)],
    ),
  ];
}

export function toRunTasksWith(roles: readonly unknown[]): Statement[] {
  const toEcs = { StringEquals: { 'iam:PassedToService': ['ecs.amazonaws.com', 'ecs-tasks.amazonaws.com'] } };
  return [
    // IAM has no resource for this one.
    allow(['ecs:DescribeTaskDefinition'], ['*']),
    ...(roles.length > 0 ? [allow(['iam:PassRole'], roles, toEcs)] : []),
  ];
}

export function toRegisterCopies(stack: Stack, families: readonly string[]): Statement[] {
  const revisions = families.map((family) => arn(stack, 'ecs', `task-definition/${family}:*`));
  return [
    allow(['ecs:RegisterTaskDefinition'], revisions),
    allow(['ecs:TagResource'], revisions, { StringEquals: { 'ecs:CreateAction': 'RegisterTaskDefinition' } }),
  ];
}

/** IAM has no resource for this action. */
export function toFindCopies(stack: Stack): Statement[] {
  return [allow(['ecs:ListTaskDefinitions'], ['*'], inRegion(stack))];
}

/** Nor for this one, which is why it is granted only on request. */
export function toRetireFailedCopies(stack: Stack): Statement[] {
  return [allow(['ecs:DeregisterTaskDefinition'], ['*'], inRegion(stack))];
}
