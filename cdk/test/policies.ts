// Reads the bundled handler's permissions out of a template.
import type { Resource, Synthesized } from './fixtures';

interface Statement {
  Action: string | string[];
  Resource: unknown;
}

export function policiesIn({ Resources }: Synthesized): Record<string, Resource> {
  const isHandlers = ({ Properties }: Partial<Resource>) =>
    JSON.stringify(Properties?.Roles ?? []).includes('EcsDeltaHandlerRole');
  return Object.fromEntries(Object.entries(Resources).filter(([, resource]) => isHandlers(resource)));
}

function statementsIn(template: Synthesized): Statement[] {
  const policies = Object.values(policiesIn(template));
  return policies.flatMap((policy) => (policy.Properties.PolicyDocument as { Statement: Statement[] }).Statement);
}

export function actionsIn(template: Synthesized): string[] {
  return [...new Set(statementsIn(template).flatMap((statement) => statement.Action))].sort();
}

/** The resources on which an action is allowed. A reference is written in braces, less its logical id's hash. */
export function granted(template: Synthesized, action: string): string[] {
  const statements = statementsIn(template).filter((statement) => [statement.Action].flat().includes(action));
  return statements.flatMap((statement) => statement.Resource).map(written);
}

function written(value: unknown): string {
  if (typeof value !== 'object' || value === null) return String(value);
  const [[name, argument]] = Object.entries(value) as [[string, unknown]];
  const parts: unknown[] = [argument].flat();
  if (name === 'Fn::Join') return (parts[1] as unknown[]).map(written).join(written(parts[0]));
  if (name !== 'Ref' && name !== 'Fn::GetAtt') return `${name}(${parts.map(written).join()})`;
  return `{${parts.map((part) => written(part).replace(/[0-9A-F]{8}$/, '')).join('.')}}`;
}
