import { Duration, RemovalPolicy, Stack } from 'aws-cdk-lib';
import * as iam from 'aws-cdk-lib/aws-iam';
import * as lambda from 'aws-cdk-lib/aws-lambda';
import * as logs from 'aws-cdk-lib/aws-logs';
import { Construct, type IConstruct } from 'constructs';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { errorAt } from '../errors';

/** Never change this: another logical id is another function, and CloudFormation refuses a new ServiceToken. */
const ID = 'EcsDeltaHandler';
const BUNDLED_ZIP = join(__dirname, '../../handler.zip');
// A global symbol, so that two installed copies of this package share a stack's function.
const MARK = Symbol.for('ecs-delta-cdk.handler');

/**
 * A stack's own ecs-delta function, from the zip inside this package.
 *
 * Its role starts with no permissions. The aspect grants it what the services that use it need.
 */
export class EcsDeltaHandler extends Construct {
  /** The handler of the stack that holds `scope`, which the first call creates. */
  static of(scope: IConstruct): EcsDeltaHandler {
    const stack = Stack.of(scope);
    const existing = stack.node.tryFindChild(ID);
    if (existing === undefined) return new EcsDeltaHandler(stack);
    if (isHandler(existing)) return existing;
    throw errorAt(existing, `the stack's handler needs the id ${ID}. Give this construct another`);
  }

  /** The function's ARN. */
  readonly serviceToken: string;
  /** The function's role, for a grant that the aspect cannot work out. */
  readonly role: iam.IRole;
  /** The function's logs. They are kept for 90 days, and deleted with the stack. */
  readonly logGroup: logs.ILogGroup;

  private constructor(stack: Stack) {
    if (!existsSync(BUNDLED_ZIP)) {
      throw errorAt(
        stack,
        `this copy of ecs-delta-cdk has no handler (${BUNDLED_ZIP}). Install a package that \`make release\` built`,
      );
    }
    super(stack, ID);
    Object.defineProperty(this, MARK, { value: true });

    this.role = new iam.Role(this, 'Role', { assumedBy: new iam.ServicePrincipal('lambda.amazonaws.com') });
    this.logGroup = new logs.LogGroup(this, 'Logs', {
      retention: logs.RetentionDays.THREE_MONTHS,
      removalPolicy: RemovalPolicy.DESTROY,
    });
    // No failure destination: events hold CloudFormation's presigned response URL.
    const handler = new lambda.Function(this, 'Function', {
      description: 'Serves Custom::EcsService in this stack',
      code: lambda.Code.fromAsset(BUNDLED_ZIP),
      handler: 'bootstrap',
      runtime: lambda.Runtime.PROVIDED_AL2023,
      architecture: lambda.Architecture.X86_64,
      memorySize: 128,
      timeout: Duration.minutes(15),
      retryAttempts: 2,
      maxEventAge: Duration.hours(1),
      // The stack writes the role's policies just before it calls the function, and IAM takes a while to spread them.
      environment: { ECS_DELTA_IAM_DELAY: '60' },
      role: this.role,
      logGroup: this.logGroup,
    });
    (handler.node.defaultChild as lambda.CfnFunction).overrideLogicalId(ID);
    this.serviceToken = handler.functionArn;
  }
}

export function isHandler(value: unknown): value is EcsDeltaHandler {
  return typeof value === 'object' && value !== null && MARK in value;
}
