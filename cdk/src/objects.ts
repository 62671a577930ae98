import { Tokenization } from 'aws-cdk-lib';

/** True for a bag of members; false for lists, class instances, tokens and intrinsic functions. */
export function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== 'object' || value === null || Tokenization.isResolvable(value)) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  const isIntrinsic = Object.keys(value).some((key) => key === 'Ref' || key.startsWith('Fn::'));
  return (prototype === null || prototype === Object.prototype) && !isIntrinsic;
}

/** `top` laid over `base`, member by member. Neither is changed. */
export function overlay(base: unknown, top: unknown): unknown {
  if (top === undefined) return base;
  if (!isPlainObject(base) || !isPlainObject(top)) return top;
  const keys = new Set([...Object.keys(base), ...Object.keys(top)]);
  return Object.fromEntries([...keys].map((key) => [key, overlay(base[key], top[key])]));
}

/** Options under their CloudFormation names, or undefined if they set nothing. */
export function toProperties(options: unknown): unknown {
  if (Array.isArray(options)) return options.map(toProperties);
  if (!isPlainObject(options)) return options;
  const members = Object.entries(options)
    .map(([key, value]) => [key.charAt(0).toUpperCase() + key.slice(1), toProperties(value)] as const)
    .filter(([, value]) => value !== undefined);
  return members.length > 0 ? Object.fromEntries(members) : undefined;
}
