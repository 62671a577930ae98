import { Annotations, CfnElement, type CfnOutput, type CfnResource } from 'aws-cdk-lib';
import { isDeepStrictEqual } from 'node:util';
import { errorAt } from './errors';
import { addRecord, recordedName, requireRecord, reserve } from './guards';
import type { ServiceOptions } from './options';
import { resolvedProperty } from './resource';

/** `ecs-delta migrate` appends the same suffix. */
const LOGICAL_ID_SUFFIX = 'Delta';

/** Applies the service's migration step. Nothing else changes a logical id, for a new one deletes the old resource. */
export function migrate(service: CfnResource, { migration = 'none', existingServiceName }: ServiceOptions): void {
  const nativeId = logicalIdOf(service);
  const say = (next: string) => {
    Annotations.of(service).addInfo(`EcsDelta: ${next}`);
  };
  switch (migration) {
    case 'none':
      // Most likely the last step was deleted as if it were finished with, which would revert the logical id.
      if (existingServiceName !== undefined) {
        throw errorAt(
          service,
          "existingServiceName needs a migration step. A migrated service keeps migration: 'own', " +
            'or drops both options and pins its logical id',
        );
      }
      guardPinnedId(service);
      return;
    case 'retain':
      retain(service);
      addRecord(service, nativeId);
      say("step 1 of 3. Once it is deployed, go on to migration: 'adopt'.");
      return;
    case 'adopt': {
      retain(service);
      pinName(service, existingServiceName, recordedName(nativeId));
      const logicalId = rename(service);
      service.addPropertyOverride('AdoptExisting', true);
      service.node.addValidation({ validate: () => renamedExports(service, logicalId) });
      requireRecord(service, nativeId);
      addRecord(service, nativeId);
      say("step 2 of 3. Once it is deployed, go on to migration: 'own'.");
      return;
    }
    case 'own':
      // With no name: dropping ServiceName from a template leaves the live one alone.
      pinName(service, existingServiceName);
      say(
        'step 3 of 3. Once it is deployed in every environment, the migration options can be removed, if the ' +
          `service's CfnService keeps its logical id with overrideLogicalId('${rename(service)}').`,
      );
      reserve(service, nativeId);
  }
}

/** A service that has swapped the option for a pinned id keeps the last step's guard. */
function guardPinnedId(service: CfnResource): void {
  const id = logicalIdOf(service);
  if (!id.endsWith(LOGICAL_ID_SUFFIX)) return;
  const nativeId = service.stack.getLogicalId(service);
  if (id === nativeId + LOGICAL_ID_SUFFIX) reserve(service, nativeId);
}

function logicalIdOf(service: CfnResource): string {
  return service.stack.resolve(service.logicalId) as string;
}

/** Overrides outrank `applyRemovalPolicy`, so a later aspect cannot undo these. */
function retain(service: CfnResource): void {
  service.addOverride('DeletionPolicy', 'Retain');
  service.addOverride('UpdateReplacePolicy', 'Retain');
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

function rename(service: CfnResource): string {
  const { stack } = service;
  const oldId = logicalIdOf(service);
  const newId = oldId + LOGICAL_ID_SUFFIX;
  try {
    service.overrideLogicalId(newId);
  } catch {
    // Stack.exportValue locks the id against overrides, but not against renames.
    stack.renameLogicalId(oldId, newId);
  }
  if (logicalIdOf(service) !== newId) {
    throw errorAt(
      service,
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
function renamedExports(service: CfnResource, logicalId: string): string[] {
  const { stack } = service;
  const exports = stack.node
    .findAll()
    .filter((node): node is CfnOutput => CfnElement.isCfnElement(node) && 'exportName' in node)
    .filter((output) => output.stack === stack && output.exportName !== undefined);
  const valueOf = (output: CfnOutput) => JSON.stringify(stack.resolve(output.value));
  return exports
    .filter((output) => output.node.id.includes(`"${logicalId}"`))
    .filter((output) => !exports.some((twin) => twin !== output && valueOf(twin) === valueOf(output)))
    .map((output) => {
      const attribute = valueOf(output).includes('"Name"') ? 'serviceName' : 'serviceArn';
      return (
        `EcsDelta: another stack imports this service's ${attribute}, and adopting would rename that export. ` +
        `Keep the old one for this step with stack.exportValue(service.${attribute})`
      );
    });
}
