import { Annotations, CfnElement, type CfnOutput, type CfnResource } from 'aws-cdk-lib';
import { isDeepStrictEqual } from 'node:util';
import { errorAt } from './errors';
import { addRecord, recordedName, requireRecord, reserve } from './guards';
import type { Migration, ServiceOptions } from './options';
import { resolvedProperty } from './resource';
import { LISTENER } from './routes';

/** `ecs-delta migrate` appends the same suffix. */
const LOGICAL_ID_SUFFIX = 'Delta';

/** What differs between migrating a service and migrating a listener or a rule. */
interface Subject {
  readonly noun: string;
  readonly option: 'migration' | 'listenerMigration';
  readonly construct: string;
  /** What the `retain` step records. */
  readonly recorded: unknown;
  /** The construct's member that gives an exported value, which comes as JSON. */
  readonly exportedAs: (value: string) => string;
}

export function migrate(service: CfnResource, { migration = 'none', existingServiceName }: ServiceOptions): void {
  // Most likely the last step was deleted as if it were finished with, which would revert the logical id.
  if (migration === 'none' && existingServiceName !== undefined) {
    throw errorAt(
      service,
      "existingServiceName needs a migration step. A migrated service keeps migration: 'own', " +
        'or drops both options and pins its logical id',
    );
  }
  if (migration === 'adopt') pinName(service, existingServiceName, recordedName(logicalIdOf(service)));
  // With no name: dropping ServiceName from a template leaves the live one alone.
  if (migration === 'own') pinName(service, existingServiceName);
  applyStep(service, migration, {
    noun: 'service',
    option: 'migration',
    construct: 'CfnService',
    recorded: service.getAtt('Name'),
    exportedAs: (value) => (value.includes('"Name"') ? 'serviceName' : 'serviceArn'),
  });
}

/** A listener is found by its port and a rule by its priority, so neither needs a name. */
export function migrateRoute(route: CfnResource, step: Migration): void {
  const isListener = route.cfnResourceType === LISTENER;
  applyStep(route, step, {
    noun: isListener ? 'listener' : 'rule',
    option: 'listenerMigration',
    construct: isListener ? 'CfnListener' : 'CfnListenerRule',
    recorded: route.ref,
    exportedAs: (value) => {
      if (value.includes('Fn::GetAtt')) return isListener ? 'attrListenerArn' : 'attrRuleArn';
      return isListener ? 'listenerArn' : 'listenerRuleArn';
    },
  });
}

/** Nothing else changes a logical id, for a new one deletes the old resource. */
function applyStep(resource: CfnResource, step: Migration, subject: Subject): void {
  const { noun, option, construct, recorded } = subject;
  const nativeId = logicalIdOf(resource);
  const say = (next: string) => {
    Annotations.of(resource).addInfo(`EcsDelta: ${next}`);
  };
  switch (step) {
    case 'none':
      guardPinnedId(resource, noun);
      return;
    case 'retain':
      retain(resource);
      addRecord(resource, nativeId, noun, recorded);
      say(`step 1 of 3. Once it is deployed, go on to ${option}: 'adopt'.`);
      return;
    case 'adopt': {
      retain(resource);
      const logicalId = rename(resource);
      resource.addPropertyOverride('AdoptExisting', true);
      resource.node.addValidation({ validate: () => renamedExports(resource, logicalId, subject) });
      requireRecord(resource, nativeId);
      addRecord(resource, nativeId, noun, recorded);
      say(`step 2 of 3. Once it is deployed, go on to ${option}: 'own'.`);
      return;
    }
    case 'own':
      say(
        'step 3 of 3. Once it is deployed in every environment, the migration options can be removed, if the ' +
          `${noun}'s ${construct} keeps its logical id with overrideLogicalId('${rename(resource)}').`,
      );
      reserve(resource, nativeId, noun);
  }
}

/** A resource that has swapped the option for a pinned id keeps the last step's guard. */
function guardPinnedId(resource: CfnResource, noun: string): void {
  const id = logicalIdOf(resource);
  if (!id.endsWith(LOGICAL_ID_SUFFIX)) return;
  const nativeId = resource.stack.getLogicalId(resource);
  if (id === nativeId + LOGICAL_ID_SUFFIX) reserve(resource, nativeId, noun);
}

function logicalIdOf(resource: CfnResource): string {
  return resource.stack.resolve(resource.logicalId) as string;
}

/** Overrides outrank `applyRemovalPolicy`, so a later aspect cannot undo these. */
function retain(resource: CfnResource): void {
  resource.addOverride('DeletionPolicy', 'Retain');
  resource.addOverride('UpdateReplacePolicy', 'Retain');
}

function pinName(service: CfnResource, existingName: string | undefined, fallback?: string): void {
  const declared = resolvedProperty(service, 'ServiceName');
  const name = existingName ?? fallback;
  if (declared === undefined) {
    if (name !== undefined) service.addPropertyOverride('ServiceName', name);
  } else if (existingName !== undefined && !isDeepStrictEqual(declared, service.stack.resolve(existingName))) {
    throw errorAt(service, `existingServiceName '${existingName}' is not its serviceName, ${JSON.stringify(declared)}`);
  }
}

function rename(resource: CfnResource): string {
  const { stack } = resource;
  const oldId = logicalIdOf(resource);
  const newId = oldId + LOGICAL_ID_SUFFIX;
  try {
    resource.overrideLogicalId(newId);
  } catch {
    // Stack.exportValue locks the id against overrides, but not against renames.
    stack.renameLogicalId(oldId, newId);
  }
  if (logicalIdOf(resource) !== newId) {
    throw errorAt(
      resource,
      `cannot rename ${oldId} to ${newId}: the id was set by hand, then locked by exportValue. ` +
        "Pass the export's present name, as in exportValue(value, { name }), which takes no lock",
    );
  }
  return newId;
}

/**
 * The CDK names an automatic export after the logical id, and CloudFormation will not drop an export that is in
 * use. So each needs a twin under its old name until the importing stacks have moved over.
 */
function renamedExports(resource: CfnResource, logicalId: string, { noun, exportedAs }: Subject): string[] {
  const { stack } = resource;
  const exports = stack.node
    .findAll()
    .filter((node): node is CfnOutput => CfnElement.isCfnElement(node) && 'exportName' in node)
    .filter((output) => output.stack === stack && output.exportName !== undefined);
  const valueOf = (output: CfnOutput) => JSON.stringify(stack.resolve(output.value));
  return exports
    .filter((output) => output.node.id.includes(`"${logicalId}"`))
    .filter((output) => !exports.some((twin) => twin !== output && valueOf(twin) === valueOf(output)))
    .map((output) => {
      const attribute = exportedAs(valueOf(output));
      return (
        `EcsDelta: another stack imports this ${noun}'s ${attribute}, and adopting would rename that export. ` +
        `Keep the old one for this step with stack.exportValue(${noun}.${attribute})`
      );
    });
}
