// Reads what a resource will synthesize to. The CDK has no public way to see overrides, so this file, and no
// other, reaches into three of CfnResource's hidden members.
import type { CfnResource, IResolveContext, Stack } from 'aws-cdk-lib';
import { isPlainObject } from './objects';

interface HiddenMembers {
  readonly rawOverrides: { readonly Type?: unknown; readonly Properties?: Record<string, unknown> };
  readonly cfnProperties: Record<string, unknown>;
  _toCloudFormation(): unknown;
}

const hidden = (resource: CfnResource) => resource as unknown as HiddenMembers;

export function typeOverride(resource: CfnResource): unknown {
  return hidden(resource).rawOverrides.Type;
}

export function propertyOverride(resource: CfnResource, name: string): unknown {
  return hidden(resource).rawOverrides.Properties?.[name];
}

/** One property as it was given, tokens and all, or its override. */
export function rawProperty(resource: CfnResource, name: string): unknown {
  const { rawOverrides, cfnProperties } = hidden(resource);
  const overrides = rawOverrides.Properties ?? {};
  return name in overrides ? overrides[name] : member(cfnProperties, name);
}

/** One property as it was given, and then its override, which may set only a part of it. */
export function propertyLayers(resource: CfnResource, name: string): unknown[] {
  return [member(hidden(resource).cfnProperties, name), propertyOverride(resource, name)];
}

/**
 * One property's resolved value, overrides included. Resolving the whole resource instead would freeze lazy
 * values that a later aspect may still change.
 */
export function resolvedProperty(resource: CfnResource, name: string): unknown {
  return resource.stack.resolve(rawProperty(resource, name));
}

/** All the properties as the template will have them. For lazy values and validations, which run after every aspect. */
export function renderedProperties(resource: CfnResource, context: IResolveContext | Stack): Record<string, unknown> {
  const { Resources } = context.resolve(hidden(resource)._toCloudFormation()) as {
    Resources: Record<string, { Properties?: Record<string, unknown> }>;
  };
  return Object.values(Resources)[0]?.Properties ?? {};
}

/** The deployment controller's type, or undefined if only CloudFormation will know it. */
export function controllerOf(service: CfnResource): string | undefined {
  const controller = resolvedProperty(service, 'DeploymentController') ?? {};
  if (!isPlainObject(controller)) return undefined;
  const type = member(controller, 'Type') ?? 'ECS';
  return typeof type === 'string' ? type : undefined;
}

/** A generated construct spells its members in camel case; overrides and a plain CfnResource do not. */
export function member(members: Record<string, unknown>, name: string): unknown {
  return Object.entries(members).find(([key]) => key.toLowerCase() === name.toLowerCase())?.[1];
}
