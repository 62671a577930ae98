import { Token, Tokenization } from 'aws-cdk-lib';
import { Construct } from 'constructs';
import { inspect } from 'node:util';
import { isHandler } from './handler/handler';
import { isPlainObject } from './objects';
import type {
  CodeDeployOptions,
  CompleteOn,
  HookOptions,
  KeptImage,
  RolloutOptions,
  ServiceOptions,
  SharedOptions,
} from './options';

/** What an option accepts, in the resource schema's vocabulary so that a test can compare the two. */
export type Rule =
  | { readonly type: 'string'; readonly enum?: readonly string[]; readonly maxLength?: number }
  | { readonly type: 'integer'; readonly minimum: number; readonly maximum?: number }
  | { readonly type: 'boolean' }
  | { readonly type: 'handler' }
  | { readonly type: 'array'; readonly items: Rule }
  | { readonly type: 'object'; readonly properties: Readonly<Record<string, Rule>>; readonly required?: string[] };

/** The compiler holds each table's keys to its interface. */
const fields = <Options>(properties: Record<keyof Options, Rule>) => ({ type: 'object', properties }) as const;
const oneOf = <Value extends string | undefined>(...values: NonNullable<Value>[]): Rule => ({
  type: 'string',
  enum: values,
});
const text: Rule = { type: 'string' };
const name: Rule = { type: 'string', maxLength: 100 };
const completeOn = oneOf<CompleteOn>('SUCCEEDED', 'TRAFFIC_SHIFTED');
const migration = oneOf<SharedOptions['migration']>('none', 'retain', 'adopt', 'own');

/** The options that become resource properties. */
export const PROPERTY_RULES = {
  codeDeploy: fields<CodeDeployOptions>({
    applicationName: name,
    deploymentGroupName: name,
    deploymentConfigName: name,
    hooks: fields<HookOptions>({
      beforeInstall: text,
      afterInstall: text,
      afterAllowTestTraffic: text,
      beforeAllowTraffic: text,
      afterAllowTraffic: text,
    }),
    completeOn,
  }),
  rollout: fields<RolloutOptions>({
    timeoutMinutes: { type: 'integer', minimum: 1, maximum: 2160 },
    maxFailedTasks: { type: 'integer', minimum: 0 },
    completeOn,
    preflight: { type: 'boolean' },
    onBusy: oneOf<RolloutOptions['onBusy']>('WAIT', 'FAIL'),
    reviveTaskDefinition: { type: 'boolean' },
  }),
  externallyManaged: {
    type: 'array',
    items: oneOf<NonNullable<SharedOptions['externallyManaged']>[number]>('DesiredCount', 'TaskDefinition'),
  },
  keepLiveImages: {
    type: 'array',
    items: {
      ...fields<KeptImage>({
        containerName: { type: 'string', maxLength: 255 },
        environment: { type: 'array', items: text },
      }),
      required: ['containerName'],
    },
  },
} satisfies Record<string, Rule>;

export const ASPECT_RULE = fields<SharedOptions>({
  ...PROPERTY_RULES,
  form: oneOf<SharedOptions['form']>('custom', 'registry'),
  handler: { type: 'handler' },
  serviceToken: text,
  taskDefinitionOwner: oneOf<SharedOptions['taskDefinitionOwner']>('stack', 'pipeline', 'shared'),
  allowDeregisterTaskDefinition: { type: 'boolean' },
  migration,
  protectListeners: { type: 'boolean' },
  listenerMigration: migration,
});

export const SERVICE_RULE = fields<ServiceOptions>({
  ...ASPECT_RULE.properties,
  existingServiceName: { type: 'string', maxLength: 255 },
  exclude: { type: 'boolean' },
});

/** These steer synthesis, so their values cannot wait for deployment. */
const NEEDED_AT_SYNTHESIS =
  /^(form|taskDefinitionOwner|migration|listenerMigration|protectListeners|exclude|externallyManaged|keepLiveImages$|allowDeregisterTaskDefinition)\b/;

/** Every way in which `value` breaks `rule`. JavaScript callers and context values get no help from the types. */
export function problemsWith(value: unknown, rule: Rule, path = ''): string[] {
  const mustBe = (expected: string) => [`${path || 'the options'} must be ${expected}, not ${describe(value)}`];
  if (rule.type !== 'object' && rule.type !== 'handler' && isToken(value)) {
    return NEEDED_AT_SYNTHESIS.test(path) ? [`${path} must be known at synthesis, so it cannot be a token`] : [];
  }
  switch (rule.type) {
    case 'string':
      if (rule.enum) {
        return rule.enum.some((choice) => choice === value) ? [] : mustBe(`'${rule.enum.join("' or '")}'`);
      }
      if (typeof value !== 'string' || value === '') return mustBe('a non-empty string');
      return rule.maxLength && value.length > rule.maxLength ? mustBe(`at most ${rule.maxLength} characters`) : [];
    case 'integer': {
      const { minimum, maximum } = rule;
      if (Number.isInteger(value) && Number(value) >= minimum && Number(value) <= (maximum ?? Infinity)) return [];
      return mustBe(`a whole number ${maximum ? `from ${minimum} to ${maximum}` : `of ${minimum} or more`}`);
    }
    case 'boolean':
      return typeof value === 'boolean' ? [] : mustBe('true or false');
    case 'handler':
      return isHandler(value) ? [] : mustBe('EcsDeltaHandler.of(stack)');
    case 'array':
      if (!Array.isArray(value)) return mustBe('a list');
      return value.flatMap((item, index) => problemsWith(item, rule.items, `${path}[${index}]`));
    case 'object': {
      if (!isPlainObject(value)) return mustBe('a plain object');
      const missing = (rule.required ?? []).filter((key) => value[key] === undefined);
      const wrong = Object.entries(value).flatMap(([key, member]) => {
        const memberPath = path ? `${path}.${key}` : key;
        const memberRule = Object.hasOwn(rule.properties, key) ? rule.properties[key] : undefined;
        if (!memberRule) {
          return [`${memberPath} is not an option here; the options are ${Object.keys(rule.properties).join(', ')}`];
        }
        return member === undefined ? [] : problemsWith(member, memberRule, memberPath);
      });
      return [...wrong, ...missing.map((key) => `${path}.${key} is required`)];
    }
  }
}

/** A construct would print its whole app. */
function describe(value: unknown): string {
  return Construct.isConstruct(value) ? `the construct ${value.node.path}` : inspect(value);
}

function isToken(value: unknown): boolean {
  return value !== null && (Tokenization.isResolvable(value) || Token.isUnresolved(value));
}
