import { newStack, synth } from '../fixtures';
import { CALL_SITES, services } from './call-sites';

function leaves(value: unknown, path: string): string[] {
  if (typeof value !== 'object' || value === null) return [`${path} = ${JSON.stringify(value)}`];
  return Object.entries(value).flatMap(([key, member]) => leaves(member, path ? `${path}.${key}` : key));
}

function linesWith(callSite?: (typeof CALL_SITES)[string]): string[] {
  const stack = newStack();
  const built = services(stack);
  callSite?.(stack, built);
  return leaves(synth(stack), '').sort();
}

/** What a call site takes from the plain template and adds to it. The rest varies with aws-cdk-lib. */
export function changesBy(name: string): string[] {
  const [before, after] = [linesWith(), linesWith(CALL_SITES[name])];
  return [
    ...before.filter((line) => !after.includes(line)).map((line) => `- ${line}`),
    ...after.filter((line) => !before.includes(line)).map((line) => `+ ${line}`),
  ];
}
